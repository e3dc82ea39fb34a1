"""The round, and what surrounds it: schedulers, faults, costs and the clients' state."""
