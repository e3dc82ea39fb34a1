"""Running cells: trajectories, their outcomes and the cache."""
