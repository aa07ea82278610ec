"""How long to wait before a model or a tool is tried again."""

import random

FIRST_BACKOFF_MS = 500
MAX_BACKOFF_MS = 30_000


def backoff_ms(failures: int, asked_seconds: float | None) -> int:
    """Doubling, and spread out so that sessions don't all return at once. Never less than was asked for."""
    backoff = min(MAX_BACKOFF_MS, FIRST_BACKOFF_MS << min(failures, 16)) * random.uniform(0.75, 1)
    return int(max(backoff, (asked_seconds or 0) * 1000)) + 1
