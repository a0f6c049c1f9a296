"""Runs a program through Inductor's decompositions and lowerings, with no compile.

Its results only choose what to compile, so a mistake here costs time and never makes a finding.
"""
