"""From a validated scenario to the raw outcome of each cell."""
