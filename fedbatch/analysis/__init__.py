"""From raw outcomes to the summary: statistics, bound checks and verdicts."""
