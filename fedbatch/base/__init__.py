"""What every layer uses: errors, files, YAML, statistics, number formats and progress."""
