"""Combines the forecasts in a user's table row by row, and scores the result."""
