"""`fedbatch plan`: what to run, found by simulation."""
