"""What the benchmarks share: options, readers of the data, and scoring."""
