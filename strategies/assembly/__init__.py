"""From a strategy's keys in a scenario to an algorithm."""
