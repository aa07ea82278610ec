"""Records that keep the log itself in order. They belong to no session's history."""

from headrace.events.envelope import Payload


class PartitionClaimed(Payload):
    """A worker took a journal partition. This record's Kafka offset is its lease."""

    TYPE = "partition.claimed"
    worker: str
    partitions: int
    """How many the topic had. Another count would send paths to other partitions."""


class PartitionCheckpointed(Payload):
    """How far a partition's work is committed. That stays true whoever wrote it, so it is not fenced."""

    TYPE = "partition.checkpointed"
    watermark: int
    """Every inbox offset up to this one has been handled."""
    relayed: int
    """Everything that journal positions up to this one had to send has been published."""
    processed: int = -1
    """Deployed processors have handled every journal position up to this one."""


class PromptStored(Payload):
    """The part of a model request that sessions share, keyed by its SHA-256."""

    TYPE = "prompt.stored"
    system: str
    tools: str
    """JSON."""
    parameters: str
    """JSON."""


class OwnerAnnounced(Payload):
    """In `control`: where to read a partition's sessions. The highest lease wins."""

    TYPE = "owner.announced"
    partition: int
    lease: int
    url: str
    pass_phrase: str
    """Lets whoever may read `control` read from this worker, until it stops."""


class PartStored(Payload):
    """A slice of a record that was too large for Kafka."""

    TYPE = "part.stored"
    data: bytes


class RecordSplit(Payload):
    """Stands in for a large record. Its parts are in `topic`, on the same partition."""

    TYPE = "record.split"
    topic: str
    offsets: tuple[int, ...]
    sha256: str
    fingerprint: str
    """Of the whole record's schema."""


class RecordRejected(Payload):
    """In `dead-letters`: a record that could not be decoded, accepted or delivered."""

    TYPE = "record.rejected"
    topic: str
    partition: int
    offset: int
    reason: str
    key: bytes
    value: bytes
    fingerprint: str
    delivered_parts: int = 0
    """Of a reply, so that a redrive starts at the next."""
