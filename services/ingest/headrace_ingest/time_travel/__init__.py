"""Forks, replays, exports and imports."""

from headrace_ingest.time_travel.routes import TimeTravelRoutes

__all__ = ["TimeTravelRoutes"]
