"""Graphs to start a search from, made of the tables of the installed Inductor."""
