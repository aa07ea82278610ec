"""Whatever bytes a topic or an export holds, decoding gives a usable event or one of two errors."""

from contextlib import suppress

import orjson
from hypothesis import given
from hypothesis import strategies as st

from headrace.events import PAYLOADS
from headrace.events.codec import Codec, FromNewerRelease, Undecodable
from headrace.events.portable import from_portable, to_portable
from headrace.kafka.records import Record
from headrace_agent.journal.store import Store
from tests.robustness.fuzzing import damaged_bytes, damaged_json, seeded
from tests.support.samples import sample_event

CODEC = Codec()
EVENTS = st.sampled_from(sorted(PAYLOADS)).map(sample_event)


@seeded(400)
@given(EVENTS, st.data())
def test_a_damaged_record_is_undecodable_or_can_be_stored_again(event, data):
    value, fingerprint = CODEC.encode(event)
    stated = data.draw(st.sampled_from((fingerprint, fingerprint, "")) | st.text(max_size=16))
    with suppress(Undecodable, FromNewerRelease):
        decoded = CODEC.decode(data.draw(damaged_bytes(value)), stated)
        CODEC.encode(decoded)
        to_portable(decoded)


@seeded(200)
@given(EVENTS, st.data())
def test_a_damaged_exported_event_is_undecodable_or_can_be_stored(event, data):
    fields = data.draw(damaged_json(to_portable(event)))
    with suppress(Undecodable, FromNewerRelease, orjson.JSONEncodeError):
        CODEC.encode(from_portable(orjson.loads(orjson.dumps(fields))))


NUMBERS = st.integers().map(b"%d".__mod__) | st.binary(max_size=3) | st.none()
KEYS = (
    st.sampled_from((b"/a#0#1#-1", b"/a#1#0#-1", b"claim#1", b"checkpoint#0", b"prompt#00")).flatmap(
        lambda key: st.just(key) | damaged_bytes(key)
    )
    | st.tuples(st.integers(), st.integers()).map(b"/a#%d#%d#-1".__mod__)
    | st.none()
)


@seeded(200)
@given(
    KEYS, EVENTS, st.dictionaries(st.sampled_from(("schema", "source", "due", "idempotency-key")), NUMBERS)
)
def test_no_stray_journal_record_stops_a_partition_from_recovering(key, event, headers):
    value, fingerprint = CODEC.encode(event)
    store = Store(":memory:", CODEC)
    with suppress(FromNewerRelease):
        store.apply([(0, 0, Record(key, value, [*({"schema": fingerprint.encode()} | headers).items()]))])
        store.save()
    store.close()
