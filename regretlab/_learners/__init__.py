"""The built-in forecasters, bandits and convex learners, with one rule to a file."""
