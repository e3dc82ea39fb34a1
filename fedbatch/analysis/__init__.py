"""From raw outcomes to the summary: statistics, checks of bounds and verdicts."""
