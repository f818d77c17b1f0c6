"""`slack`: a person replies in a thread or a channel."""
