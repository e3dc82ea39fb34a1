"""Many clients in one object, and how they answer requests."""
