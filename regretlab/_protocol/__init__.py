"""The base classes from which learners, regimes and metrics derive, both built-in and users'."""
