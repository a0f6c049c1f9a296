"""Judges what a script really compiles, as it runs. docs/audit.md says how."""
