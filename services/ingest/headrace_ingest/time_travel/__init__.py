"""Forks, replays, exports and imports."""

from headrace_ingest.time_travel.routes import time_travel_router

__all__ = ["time_travel_router"]
