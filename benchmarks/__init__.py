"""The commands behind docs/measurements.md. See README.md."""
