"""The built-in workers. They are embedded in the binary, and bootstrap.py imports them."""
