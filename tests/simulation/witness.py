"""Sees every record as it lands, and so can judge what workers do at the moment that they do it."""

from collections import Counter, defaultdict

from headrace.events.approvals import ApprovalDecided, ApprovalRequested
from headrace.events.between import TaskDelegated
from headrace.events.inputs import MessageReceived
from headrace.events.steps import ModelAnswered, ToolFinished, ToolStarted
from headrace.kafka.records import SCHEMA_HEADER, header
from headrace_agent.core.fold import fold
from headrace_agent.core.state import Session


class Witness:
    def __init__(self, world):
        self._world, self._codec = world, world.broker.log().codec
        self.leases = {}
        self.committed = defaultdict(list)
        """By path and incarnation."""
        self.approval_ids = defaultdict(list)
        self._effects = Counter()

    def stored(self, record):
        if record.topic != self._world.broker.topics.journal or record.value is None:
            return
        if record.key.startswith(b"claim#"):
            self.leases[record.partition] = record.offset
        elif record.key.startswith(b"/"):
            if int(record.key.rpartition(b"#")[2]) == self.leases[record.partition]:
                self._committed(self._codec.decode(record.value, header(record, SCHEMA_HEADER)))
            else:
                self._world.seen["fenced record"] += 1

    def _committed(self, event):
        payload = event.payload
        self._world.seen[event.type] += 1
        if event.offset:
            self.committed[event.path, event.incarnation].append(event)
        if isinstance(payload, ApprovalRequested):
            self.approval_ids[event.path.partition("/sub/")[0]].append(payload.approval_id)
        elif isinstance(payload, MessageReceived):
            self._world.message_committed(event)
        elif isinstance(payload, ToolFinished):
            self._world.seen[f"outcome {payload.outcome}"] += 1
        elif isinstance(payload, TaskDelegated) and payload.to == event.path:
            self._once("G1", f"the task of {event.path}")

    def model_call_begins(self, runner):
        """Inputs may have come since, but none of the agent's own steps may be uncommitted."""
        self._require(self._events(runner), f"G2: {runner.path} called the model with nothing committed")
        is_behind = any(_is(event, ModelAnswered) for event in self._events(runner)[runner.session.offset :])
        self._require(not is_behind, f"G2: a zombie called the model for a committed step of {runner.path}")
        turn, count = runner.session.turn, len(self._events(runner))
        if turn:
            results = [
                e for e in self._events(runner) if e.cause == turn.answered_at and _is(e, ToolFinished)
            ]
            answer = self._events(runner)[turn.answered_at - 1] if 0 < turn.answered_at <= count else None
            is_ready = not turn.answered_at or (answer and len(results) == len(answer.payload.tool_calls))
            self._require(is_ready, f"G2: {runner.path} called the model before its last step was committed")

    def side_effect_begins(self, runner, step):
        starts = [e for e in self._events(runner) if _is(e, ToolStarted) and e.cause == step.cause]
        is_committed = any(start.payload.index == step.index for start in starts)
        self._require(is_committed, f"G3: a tool ran in {runner.path} before its start was committed")

    def side_effect_happens(self, key):
        self._once("G3", f"the side effect {key}")

    def needs_approval(self, runner, step):
        events = self._events(runner)
        approved = {e.payload.approval_id for e in events if _is(e, ApprovalDecided) and e.payload.approved}
        asked = [e.payload for e in events if _is(e, ApprovalRequested) and e.cause == step.cause]
        is_approved = any(a.index == step.index and a.approval_id in approved for a in asked)
        self._require(is_approved, f"a tool ran in {runner.path} without its approval")

    def compare_with_replay(self, runner):
        replayed = Session()
        for event in self._events(runner):
            fold(replayed, event)
        self._require(replayed == runner.session, f"G8: {runner.path} differs from its replay")

    def _events(self, runner):
        return self.committed[runner.path, runner.incarnation]

    def _once(self, guarantee, what):
        self._effects[what] += 1
        self._require(self._effects[what] == 1, f"{guarantee}: {what} happened twice")

    def _require(self, condition, complaint):
        if not condition:
            self._world.fail(complaint)


def _is(event, kind):
    return isinstance(event.payload, kind)
