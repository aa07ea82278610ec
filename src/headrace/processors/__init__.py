"""Extend an agent from outside its process. See docs/processors.md.

`headrace.processors.testing` runs a processor without a broker, and `headrace.processors.on_kafka.hosting`
runs one inside a service.
"""

from headrace.processors.append import Append
from headrace.processors.definition import Event, Processor, load_processor
from headrace.rights import Forbidden

__all__ = ["Append", "Event", "Forbidden", "Processor", "load_processor"]
