"""Any Flower Strategy, run unchanged against our clients."""
