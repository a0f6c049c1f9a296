"""Tests a kernel against a reference: what `unfuse.check` and `unfuse.fuzz` do."""
