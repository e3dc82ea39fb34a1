"""The searches for tuned keys: a race, and a grid. They see scores, and know nothing of runs."""
