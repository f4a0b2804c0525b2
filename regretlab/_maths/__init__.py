"""Arithmetic shared by learners, regimes and games, which imports nothing else of regretlab."""
