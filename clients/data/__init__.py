"""Reading rows, preparing them for a model, and dealing them to clients."""
