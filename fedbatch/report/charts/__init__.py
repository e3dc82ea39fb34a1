"""Each module here has `figures(points)`, and is found without being listed anywhere."""
