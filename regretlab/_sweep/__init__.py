"""Turns the arguments of `simulate` into engine runs, and those into a labelled result."""
