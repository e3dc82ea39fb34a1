"""What every layer uses: errors, files, YAML, numbers in words and progress."""
