"""The HTML report and its charts. It reads `ResultData` and nothing else."""
