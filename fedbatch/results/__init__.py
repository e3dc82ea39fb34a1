"""The summary's records, its tables, and the folder that stores it. Nothing here computes."""
