"""The games, which decide what a learner sees in a round and how the round is scored."""
