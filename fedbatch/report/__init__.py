"""The HTML report and its charts. It reads `Results` and nothing else."""
