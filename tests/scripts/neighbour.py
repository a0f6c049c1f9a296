"""A module that idioms.py imports from its own folder."""


def scaled(x):
    return x * 3
