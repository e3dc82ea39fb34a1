"""Choosing each strategy's tuned keys, by a race or a grid, and then running its trials."""
