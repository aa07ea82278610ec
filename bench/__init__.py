"""Measures Headrace and its peers from outside. docs/benchmark.md gives the method."""
