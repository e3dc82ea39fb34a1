"""The algorithms as strategies for a user's own Flower app."""
