"""The two papers: what they prescribe, and the bounds that they promise. See docs/theory.md."""
