"""Follows what Inductor generates: its kernels, and its packages."""
