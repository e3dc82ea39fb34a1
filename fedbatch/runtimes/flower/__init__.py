"""The simulation and deployment runtimes: one ServerApp, one ClientApp, and their launcher."""
