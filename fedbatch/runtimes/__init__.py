"""Ways to carry requests to clients. All of them give the same numbers."""
