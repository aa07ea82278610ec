"""Runs sessions: the pure core, its runner, the journal, models and tools."""
