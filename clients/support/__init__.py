"""What every package needs: keys, errors, arrays, random streams, memory and users' code."""
