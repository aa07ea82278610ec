"""Telling a partition's owner that a contributor is there."""

from headrace.clock import now_ms
from headrace.events import Event
from headrace.events.late_context import ContributorAnnounced
from headrace.kafka.log import Log
from headrace.kafka.records import record_of
from headrace.rights import processor_provenance


async def announce(log: Log, contributor: ContributorAnnounced, partition: int) -> None:
    event = Event(time=now_ms(), provenance=processor_provenance(contributor.name), payload=contributor)
    lane = log.shared_lane(log.topics.late_context, partition)
    lane.add(record_of(log.codec, contributor.name.encode(), event))
    await lane.written()
