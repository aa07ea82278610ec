"""Measures Headrace and its peers from outside. docs/performance.md gives the method."""
