"""The keys and headers of journal records. They are stored for ever, so they don't change.

    /path#incarnation#offset#lease    an event; offset 0 is the marker that erased what came before
    claim#<random>                    a takeover; its Kafka offset is the new lease
    checkpoint#lease                  how far the partition's work is committed
    prompt#sha256                     a prompt that sessions share
    probe#                            a tombstone, written to learn whether the lease still holds

The lease in an event's key keeps a zombie's record from compacting a valid one away.
"""

import uuid

CLAIM = b"claim#"
CHECKPOINT = b"checkpoint#"
PROMPT = b"prompt#"
PROBE = b"probe#"
EVENT = b"/"

# With these, recovery folds and decodes nothing.
LEASE_HEADER = "lease"
SOURCE_HEADER = "source"
"""The inbox offset that the event came from."""
DUE_HEADER = "due"
"""When the session next owes work, after this event. 0 is at once; absent is never."""
KEY_HEADER = "idempotency-key"
RELAY_HEADER = "relay"
"""Present if the event calls for something to leave the session."""


def event_key(path: str, incarnation: int, offset: int, lease: int) -> bytes:
    return f"{path}#{incarnation}#{offset}#{lease}".encode()


def number(digits: bytes) -> int:
    """Raises ValueError unless it fits 64 bits, as everything that Headrace writes does."""
    if not -(2**63) <= (value := int(digits)) < 2**63:
        raise ValueError("the number is out of range")
    return value


def parse_event_key(key: bytes) -> tuple[str, int, int, int]:
    path, incarnation, offset, lease = key.split(b"#")
    return path.decode(), number(incarnation), number(offset), number(lease)


def claim_key() -> bytes:
    return CLAIM + uuid.uuid4().hex.encode()


def checkpoint_key(lease: int) -> bytes:
    return b"%s%d" % (CHECKPOINT, lease)


def prompt_key(sha256: str) -> bytes:
    return PROMPT + sha256.encode()
