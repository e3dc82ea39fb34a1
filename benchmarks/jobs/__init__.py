"""Each module is a script that prints rows of the table."""
