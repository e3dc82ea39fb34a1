"""From a YAML file to validated scenarios, with errors that name the file, line and key."""
