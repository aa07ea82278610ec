"""Checks G1 to G6 from the topics alone. It shares no logic with the agent, so it can catch its faults."""

from headrace.audit.partition import audit
from headrace.audit.report import Report, Violation

__all__ = ["Report", "Violation", "audit"]
