"""What a run found: statistics, verdicts, tables, and the folder that stores them."""
