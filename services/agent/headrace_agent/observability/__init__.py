"""Metrics, log lines and traces, made from the events that this worker appends."""
