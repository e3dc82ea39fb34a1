"""Running on containers: the compose projects, and what their containers execute."""
