"""What a server and its clients tell each other: requests, replies, rounds and turns."""
