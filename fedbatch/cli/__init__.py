"""The `fedbatch` command."""
