"""Judges a run by what the model, the chat API and the tool's file saw."""

import itertools
import math
from collections import Counter, defaultdict

# A call that a process had begun when it was struck may arrive this much later.
IN_FLIGHT_SECONDS = 2

MUST_BE_ZERO = (
    "turns lost",
    "turns not sent, because replies had stalled",
    "committed steps run again",
    "side effects doubled",
    "side effects claimed but missing",
    "replies to the wrong chat",
    "doubled replies that G6 does not explain",
    "invalid requests",
    "audit violations",
)


def judge(chats_by_order, outside, charges_text, strikes):
    counts = Counter(dict.fromkeys(MUST_BE_ZERO, 0))
    charges = defaultdict(list)
    for line in charges_text.splitlines():
        order, _, time = line.split()
        charges[int(order)].append(float(time))
    for order, chat in chats_by_order.items():
        told, asked = outside.told[order], outside.asked[order]
        counts["turns"] += 1
        counts["turns lost"] += not told
        counts["model calls"] += len(asked)
        counts["side effects"] += len(charges[order])
        counts["side effects doubled"] += len(charges[order][1:])
        counts["replies to the wrong chat"] += sum(reply.chat != chat for reply in told)
        if told:
            counts["side effects claimed but missing"] += told[0].is_charged and not charges[order]
            counts["outcomes reported as unknown"] += not told[0].is_charged
            counts["committed steps run again"] += len({reply.answer for reply in told}) - 1
        for call in _after_commit(asked, charges[order], told):
            # No fence can recall a request that a process was sending as it froze.
            was_in_flight = _has_just_thawed(strikes, call)
            counts[
                "model calls that a freeze held up in flight"
                if was_in_flight
                else "committed steps run again"
            ] += 1
        for first, second in itertools.pairwise(told):
            reason = _why_doubled(first, second, strikes)
            counts[
                f"doubled replies: {reason}" if reason else "doubled replies that G6 does not explain"
            ] += 1
    counts["notices"] = len(outside.notices)
    counts["invalid requests"] = sum(len(fake.rejections) for fake in outside.fakes)
    return counts


def _after_commit(asked, charged_at, told):
    """Whatever followed from a step shows that it had been committed (G2)."""
    replied_at = min((reply.time for reply in told), default=math.inf)
    went_on_at = min((replied_at, *charged_at, *(call.time for call in asked if call.step)))
    return [call for call in asked if call.time > (replied_at if call.step else went_on_at)]


def _why_doubled(first, second, strikes):
    since = first.time - IN_FLIGHT_SECONDS
    struck = {s.what for s in strikes if s.victim == first.by and since <= s.began <= second.time}
    if first.connection_broke:
        return "the connection to the chat API broke"
    if "kill -9" in struck:
        return "the sender was killed"
    if "freeze" in struck or _has_just_thawed(strikes, second):
        return "the sender froze"
    if any(s.kind == "broker" and s.began < second.time and s.ended > first.time for s in strikes):
        return "the connection to Kafka broke"
    return None


def _has_just_thawed(strikes, call):
    return any(
        s.what == "freeze" and s.victim == call.by and 0 <= call.time - s.ended <= IN_FLIGHT_SECONDS
        for s in strikes
    )
