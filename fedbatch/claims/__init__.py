"""`fedbatch claims`: an experiment and a negative control for each theorem."""
