"""Consumer lag for Prometheus. It is measured only when somebody scrapes."""

import asyncio
from contextlib import suppress
from time import monotonic

from prometheus_client import Gauge

from headrace.errors import Unavailable
from headrace.kafka.lag import Lag, measure_lag
from headrace.kafka.log import Log

# `/metrics` needs no token, so scrapes must not turn into as many requests to Kafka.
FRESH_SECONDS = 2

_LAG = Gauge(
    "headrace_consumer_lag", "Records that a group has not finished", ["group", "topic", "partition"]
)


class LagMetric:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._measuring = asyncio.Lock()
        self._stale_at = 0.0

    async def refresh(self) -> None:
        async with self._measuring:
            if monotonic() < self._stale_at:
                return
            lags: list[Lag] = []
            with suppress(Unavailable):  # no figure is better than an old one
                lags = await measure_lag(self._log)
            _LAG.clear()
            for lag in lags:
                _LAG.labels(lag.group, lag.topic, lag.partition).set(lag.records)
            self._stale_at = monotonic() + FRESH_SECONDS
