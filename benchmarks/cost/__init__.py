"""Benchmarks of processor time, memory and storage."""
