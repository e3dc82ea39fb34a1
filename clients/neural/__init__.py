"""torch models. Nothing here is imported unless a scenario asks for torch."""
