"""Benchmarks of detection and of the speech screen."""
