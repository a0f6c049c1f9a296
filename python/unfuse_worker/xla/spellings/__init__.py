"""Python that printed graphs are made of. See shared.py."""
