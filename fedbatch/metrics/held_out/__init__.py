"""The measures of held-out rows. Each `Measure` in a file here is one that scenarios can name."""
