"""Waiting for processors to answer a message. What their answers mean is in `core.late_context`."""
