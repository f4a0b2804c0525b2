"""Implements the `regretlab` command line."""
