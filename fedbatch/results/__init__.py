"""The summary's types, its tables, and the folder that stores it. Nothing here computes."""
