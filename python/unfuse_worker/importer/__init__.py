"""The Python side of `unfuse import`. main.py starts it."""
