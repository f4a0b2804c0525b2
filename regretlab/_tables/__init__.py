"""Reads users' tables from files and DataFrames, and works out what each column holds."""
