"""Our algorithms as strategies in a user's own Flower app, and that app's side of them."""
