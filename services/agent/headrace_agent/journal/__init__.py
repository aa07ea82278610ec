"""The journal: a compacted topic that is the truth, and a SQLite store that is only its cache."""
