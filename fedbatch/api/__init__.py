"""What Python users call, and the way from a plan to a results folder."""
