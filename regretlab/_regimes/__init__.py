"""The built-in regimes, which are the sources of losses."""
