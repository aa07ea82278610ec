"""What an approval request shows, and when its buttons go."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from headrace.events.approvals import ApprovalDecided, ApprovalRequested
from headrace.events.between import TaskDelegated
from headrace.events.delivery import Offer, OfferWithdrawn, ReplyDelivered
from headrace.events.steps import CommandAnswered
from headrace_agent.core.outgoing import outgoing
from tests.channels.test_formatting import seen_in_slack, seen_in_telegram
from tests.core.story import START, Story

CHILD = "/demo/sub/1"


def asking(path="/demo", arguments="{}"):
    story = Story(path=path, approval_seconds=60)
    story.say("Go")
    story.answer("", "deploy", arguments=arguments)
    return story, story.payloads(ApprovalRequested)[0]


def deliver(story, request):
    offer = Offer(message_id="9", commands=(f"/approve {request.approval_id}",))
    return story.receive(ReplyDelivered(position=1, offer=offer), cause=1)


def parent_of_an_asking_child():
    parent, (child, request) = Story(), asking(CHILD)
    parent.say("Go")
    parent.answer("", "delegate_task")
    task = TaskDelegated(
        to=CHILD, text="t", index=0, scope="owner", deadline=START * 2, max_tokens=1, max_cost_usd=1
    )
    parent.record(task, 2)
    relay(child, parent)
    deliver(parent, request)
    return parent, child, request


def relay(source, target):
    [event] = outgoing(source.journal[-1])
    target.record(event.payload, provenance=event.provenance)


@settings(max_examples=60, deadline=None)
@given(st.text('`\\"<>&*_\n\r \0\x7f\u200b\u202e\u3164\U000e0041aé😀') | st.text(max_size=30))
@example("```\nrm -rf ~ #\u202e<!channel> &lt;")
def test_the_arguments_are_shown_exactly_with_nothing_invisible(value):
    _, request = asking(arguments=json.dumps({"command": value}, ensure_ascii=False))

    for [seen] in (seen_in_telegram(request.text), seen_in_slack(request.text)):
        [line] = (line for line in seen.split("\n") if line.startswith("{"))
        assert json.loads(line) == {"command": value}
        assert line.isprintable()
        assert "\u3164" not in line


@pytest.mark.parametrize("ending", ["/approve {}", "/deny {}", "/stop", "No, wait", "expiry"])
def test_buttons_go_once_however_the_wait_ends(ending):
    story, request = asking()
    deliver(story, request)
    story.say(f"/approve {request.approval_id}", sender="slack:U1", scope="slack/C1")
    assert not story.payloads(OfferWithdrawn)

    if ending == "expiry":
        story.now = request.expires_at
        assert story.work
    else:
        story.say(ending.format(request.approval_id))

    assert len(story.payloads(OfferWithdrawn)) == 1
    story.say(f"/approve {request.approval_id}")
    assert "Nothing is waiting" in story.payloads(CommandAnswered)[-1].text


def test_buttons_that_arrive_after_the_decision_go_at_once():
    story, request = asking()
    story.say(f"/deny {request.approval_id}")
    deliver(story, request)

    assert story.payloads(OfferWithdrawn)


@pytest.mark.parametrize("ending", ["denied in the chat", "denied in the child", "expired"])
def test_a_childs_settled_request_cannot_seem_to_be_approved(ending):
    parent, child, request = parent_of_an_asking_child()
    assert not parent.payloads(OfferWithdrawn)
    if ending == "denied in the chat":
        parent.say(f"/deny {request.approval_id}")
        assert parent.payloads(CommandAnswered)[-1].text == "Denied."
    elif ending == "denied in the child":
        child.record(ApprovalDecided(approval_id=request.approval_id, approved=False), provenance="owner")
        relay(child, parent)
        assert not outgoing(parent.journal[-1])
    else:
        parent.now = request.expires_at

    parent.say(f"/approve {request.approval_id}")

    assert "Nothing is waiting" in parent.payloads(CommandAnswered)[-1].text
    assert parent.payloads(OfferWithdrawn)
