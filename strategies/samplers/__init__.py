"""Client samplers: who is invited to a round, and with what weight."""
