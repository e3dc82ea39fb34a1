"""From a problem's keys to its clients, and what is known of them."""
