"""The export format."""

import gzip
import io

import pytest

from headrace.errors import HeadraceError
from headrace.events.steps import ToolFinished
from headrace_ingest.time_travel.archive import Reader

# As version 1 wrote it. Later releases must keep opening this text, so never update it.
VERSION_1 = """\
{"format":"headrace-export","version":1}
{"session":{"path":"/a","incarnation":0,"events":4}}
{"prompt":{"sha256":"p","system":"Be brief.","tools":"[]","parameters":"{}"}}
{"event":{"type":"message.received","path":"/a","offset":1,"time":1,"provenance":"owner","payload":{"text":"Hi"}}}
{"event":{"type":"model.answered","path":"/a","offset":2,"time":2,"cause":1,"provenance":"agent","payload":{"model":"demo","prompt":"p","tool_calls":[{"id":"c","name":"read","arguments":"{}"}]}}}
{"event":{"type":"tool.finished","path":"/a","offset":3,"time":3,"cause":2,"provenance":"agent","payload":{"index":0,"call_id":"c","name":"read","output":"","images":[{"media_type":"image/png","data":"_wA="}]}}}
{"event":{"type":"custom","path":"/a","offset":4,"time":4,"provenance":"owner","payload":{"type":"order.paid","body":"[1]"}}}
{"end":{"sessions":1}}
"""
LINES = VERSION_1.splitlines(keepends=True)


def packed(text):
    return gzip.compress(text.encode(), mtime=0)


def read(data):
    return [event for batch in Reader(io.BytesIO(data)).batches() for event in batch.events]


def test_a_file_of_version_1_opens():
    events = read(packed(VERSION_1))

    assert [event.type for event in events] == [
        "message.received",
        "model.answered",
        "tool.finished",
        "order.paid",
    ]
    assert isinstance(events[2].payload, ToolFinished)
    assert events[2].payload.images[0].data == b"\xff\x00"


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (b"", "not a file that `headrace export` wrote"),
        (VERSION_1.encode(), "unpacked"),
        (packed(VERSION_1.replace('"version":1', '"version":2')), "newer release"),
        (packed(VERSION_1.replace("tool.finished", "tool.dreamt")), "newer release"),
        (packed(VERSION_1.replace('"text":"Hi"', '"text":"Hi","mood":1')), "newer release"),
        (packed(VERSION_1.replace('"text":"Hi"', '"text":1')), "line 4: not a valid message.received"),
        (packed(VERSION_1.replace('"path":"/a","inc', '"path":"/../a","inc')), "line 2: path"),
        (packed("".join(LINES[:4] + LINES[5:])), "event 2 of /a is missing"),
        (packed("".join(LINES[:-1])), "cut short"),
        (packed(VERSION_1 * 2), "more follows the end"),
    ],
)
def test_a_bad_file_is_refused_with_its_fault(data, fault):
    with pytest.raises(HeadraceError, match=fault):
        read(data)


def test_no_cut_and_no_flipped_byte_changes_what_is_read_unnoticed():
    whole = packed(VERSION_1)
    for place in range(len(whole)):
        with pytest.raises(HeadraceError):
            read(whole[:place])
        try:
            events = read(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        except HeadraceError:
            continue
        assert events == read(whole)  # gzip's header has bytes that mean nothing
