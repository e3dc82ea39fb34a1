"""The far tail of a run's error: exact laws, and estimates by subset simulation."""
