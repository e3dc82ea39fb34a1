"""Each module here has `figures(results)`, and is found without being listed anywhere."""
