"""From a validated scenario to its problems and cells."""
