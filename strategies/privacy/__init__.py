"""Differential privacy for each row, and the accounting that both kinds of privacy share."""
