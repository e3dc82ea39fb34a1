"""The ways to deal rows to clients. Each file here adds its `Split` to scenarios."""
