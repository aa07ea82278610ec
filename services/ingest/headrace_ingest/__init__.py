"""Turns webhooks and API calls into inbox events, and forwards reads to their owners."""

PROVENANCE = "service:ingest"
