"""What is measured of a model: on which rows, which way is better, and how it is computed."""
