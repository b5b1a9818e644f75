"""Benchmarks of the census and the tracker."""
