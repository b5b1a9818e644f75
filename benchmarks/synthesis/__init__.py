"""Benchmarks of the syrinx model, and of the classifier that it trains."""
