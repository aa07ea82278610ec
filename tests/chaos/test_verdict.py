"""A chaos run that passes means something only if its judge can fail one."""

from types import SimpleNamespace

import pytest

from tests.chaos.faults import Strike
from tests.chaos.outside import Asked, Told
from tests.chaos.verdict import MUST_BE_ZERO, judge

ASKED = [Asked(1, "agent1", 0), Asked(3, "agent1", 1)]
CHARGE = "0 1 2.0\n"
REPLY = Told(4, "reply1", chat=7, is_charged=True, answer=2, connection_broke=False)
AGAIN = REPLY._replace(time=9, by="reply2")


@pytest.mark.parametrize(
    ("seen", "failure"),
    [
        ({}, None),
        ({"asked": [Asked(0, "agent2", 0), *ASKED]}, None),
        ({"told": []}, "turns lost"),
        ({"asked": [*ASKED, Asked(2.5, "agent2", 0)]}, "committed steps run again"),
        ({"asked": [*ASKED, Asked(5, "agent2", 1)]}, "committed steps run again"),
        ({"charges": CHARGE * 2}, "side effects doubled"),
        ({"charges": ""}, "side effects claimed but missing"),
        ({"told": [REPLY._replace(chat=8)]}, "replies to the wrong chat"),
        ({"told": [REPLY, AGAIN], "struck": "reply2"}, "doubled replies that G6 does not explain"),
        ({"told": [REPLY, AGAIN], "struck": "reply1"}, None),
    ],
)
def test_the_verdict(seen, failure):
    outside = SimpleNamespace(
        asked={0: seen.get("asked", ASKED)}, told={0: seen.get("told", [REPLY])}, notices=[], fakes=[]
    )
    strikes = [Strike("kill -9", "reply", seen.get("struck", ""), 4.1, 6)]
    counts = judge({0: 7}, outside, seen.get("charges", CHARGE), strikes)
    assert [name for name in MUST_BE_ZERO if counts[name]] == ([failure] if failure else [])
