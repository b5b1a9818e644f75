"""Benchmarks of the identification of themes, individuals and species."""
