"""What a client holds and computes. Internal: only `fedbatch` is public."""
