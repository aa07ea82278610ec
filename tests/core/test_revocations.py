"""What a revocation ends, and what it leaves."""

import pytest

from headrace.events.approvals import ApprovalDecided, ApprovalRequested
from headrace.events.between import TaskDelegated, TaskFinished, TaskStopped
from headrace.events.copies import SessionForked
from headrace.events.inputs import AgentTriggered, MessageReceived
from headrace.events.schedules import ScheduleCreated
from headrace.events.steps import ModelAnswered, ToolFinished, TurnCancelled
from headrace_agent.core.check_ins import is_misaddressed
from headrace_agent.core.outgoing import outgoing
from headrace_agent.core.work import Think
from tests.core.story import Story

ANN, BOB = "telegram:1", "telegram:2"
HOUR = 3_600_000


class Chat(Story):
    def __init__(self, path="/telegram/1", scope=None):
        super().__init__(path=path)
        self.scope = scope or path[1:]

    def hear(self, sender, text="Hi"):
        self.now += 1
        self.record(
            MessageReceived(text=text, sender=sender, scope=self.scope), provenance="channel:telegram"
        )

    def revoke(self, sender):
        self.rules.revocations[sender] = self.now
        self.revoked_at = len(self.journal)
        self.now += 1

    def schedule(self, name, provenance="agent"):
        self.record(ScheduleCreated(id=name, task="Go", due_at=self.now + HOUR), provenance=provenance)

    def set_going(self, sender):
        """A schedule, and a background child, which is returned."""
        self.hear(sender)
        self.answer("", "delegate_task")
        self.schedule(sender)
        child = f"{self.path}/sub/{self.session.children_started + 1}"
        limits = {"deadline": self.now + 9 * HOUR, "max_tokens": 1, "max_cost_usd": 1}
        self.record(TaskDelegated(to=child, text="Go", index=0, background=True, scope=self.scope, **limits))
        self.answer("Started.")
        return child

    @property
    def replies_since(self):
        sent = [each for event in self.journal[self.revoked_at :] for each in outgoing(event)]
        return [event.payload.text for event in sent if event.path == self.path]


@pytest.mark.parametrize(
    ("path", "scope", "sender"),
    [("/telegram/1", None, ANN), ("/telegram/1", "owner", ANN), ("/slack/T1/D1", "slack/T1/U1", "slack:U1")],
)
def test_g10_everything_in_their_direct_chat_ends_in_silence(path, scope, sender):
    chat = Chat(path, scope)
    child = chat.set_going(sender)
    chat.schedule("the owner's", provenance="owner")
    chat.hear(sender)
    chat.answer("", "deploy")

    chat.revoke(sender)

    assert chat.work == []
    assert chat.payloads(TaskStopped) == [TaskStopped(to=child, reason="stopped")]
    assert chat.receive(AgentTriggered(text="Wake up")) == []
    assert chat.receive(TaskFinished(to=path, child=child, text="Done", succeeded=True)) == []
    assert chat.replies_since == []
    assert is_misaddressed(chat.session, chat.rules)


def test_g10_an_approval_or_an_answer_that_comes_too_late_has_no_effect():
    waiting, thinking = Chat(), Chat()
    for chat in (waiting, thinking):
        chat.hear(ANN)
    waiting.answer("", "deploy")
    for chat in (waiting, thinking):
        chat.revoke(ANN)

    (request,) = waiting.payloads(ApprovalRequested)
    assert waiting.receive(ApprovalDecided(approval_id=request.approval_id, approved=True)) == []
    assert waiting.payloads(ToolFinished)[0].outcome == "interrupted"
    thinking.record(ModelAnswered(model="first", text="Hello."), 1)
    assert (thinking.work, thinking.replies_since) == ([], [])


def test_g10_in_a_group_only_what_goes_back_to_them_ends():
    group = Chat("/telegram/-9")
    anns, bobs = group.set_going(ANN), group.set_going(BOB)
    group.schedule("her child's", provenance=f"session:{anns}")
    group.schedule("the owner's", provenance="owner")
    group.hear(ANN)
    group.answer("", "write")
    group.hear(BOB, "And me?")

    group.revoke(ANN)

    assert group.texts[-1] == "And me?"
    assert list(group.session.schedules) == [BOB, "the owner's"]
    assert list(group.session.children) == [bobs]
    assert group.replies_since == ["Stopped."]


def test_g10_a_schedule_that_their_schedule_made_is_theirs():
    group = Chat("/telegram/-9")
    group.set_going(ANN)
    group.now += HOUR
    group.answer("", "read")
    group.schedule("again")
    group.finish()
    group.answer("Done.")

    group.revoke(ANN)

    assert group.work == []


def test_pairing_again_revives_nothing_and_ends_nothing_new():
    chat = Chat(scope="owner")
    chat.set_going(ANN)
    chat.schedule("the owner's", provenance="owner")
    chat.revoke(ANN)

    chat.hear(ANN, "I am back")

    assert chat.texts[-1] == "I am back"
    assert (chat.session.schedules, chat.session.children) == ({}, {})
    child = chat.set_going(ANN)
    assert (list(chat.session.schedules), list(chat.session.children)) == ([ANN], [child])
    assert not chat.payloads(TurnCancelled)
    assert not is_misaddressed(chat.session, chat.rules)


def test_a_fork_of_their_chat_goes_on():
    chat = Chat()
    chat.hear(ANN)
    chat.revoke(ANN)

    chat.record(SessionForked(source="/telegram/1"))

    assert chat.step(Think)
