"""A session, as its events leave it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from headrace.events.approvals import ApprovalRequested, QuestionAsked
from headrace.events.between import TaskDelegated, TaskFinished
from headrace.events.context import Steering
from headrace.events.delivery import Offer
from headrace.events.inputs import OWNER_SCOPE, Attachment, CommandReceived
from headrace.events.memory import CheckInReported, CheckInStarted
from headrace.events.schedules import ScheduleCreated
from headrace.events.steps import Image, ModelFailed, ToolCall, Usage
from headrace.notebook import Notebook
from headrace_agent.core.request import ToolMessage, UserMessage
from headrace_agent.core.transcript import Transcript


class Author(NamedTuple):
    """The input that a piece of work goes back to. Schedules and sub-agents inherit their turn's."""

    sender: str = ""
    time: int = 0
    webhook_scope: str = ""
    """Work that a webhook set off stays in its scope, whatever the session's is."""


@dataclass
class Unseen:
    """A message that no answered model call has seen yet."""

    offset: int
    time: int
    key: str
    text: str
    author: Author
    scope: str
    """Empty if the session had none yet."""
    sender: str = ""
    message_id: str = ""
    is_from_person: bool = False
    schedule: str = ""
    ready_at: int = 0
    unfetched: dict[int, Attachment] = field(default_factory=dict)
    fetched: dict[int, tuple[str, tuple[Image, ...]]] = field(default_factory=dict)
    context: list[UserMessage] = field(default_factory=list)
    """From contributors, to stand before the message."""


@dataclass
class Command:
    offset: int
    key: str
    request: CommandReceived
    is_done: bool = False


@dataclass
class Call:
    """One tool call of the latest answer."""

    request: ToolCall
    replayed_id: str
    has_started: bool = False
    failures: int = 0
    retry_at: int = 0
    approval: ApprovalRequested | None = None
    is_approved: bool | None = None
    question: QuestionAsked | None = None
    asked_at: int = 0
    """The offset of the approval request or the question."""
    child: str = ""
    is_inherited: bool = False
    """It was open when the session was copied."""
    result: ToolMessage | None = None


@dataclass
class Child:
    deadline: int
    is_background: bool
    author: Author
    ended_at: int = 0
    """The offset of its outcome."""
    succeeded: bool = False
    outcome: str = ""
    approvals: dict[str, int] = field(default_factory=dict)
    """The ids that it is waiting on, and when each expires."""


class Spending(NamedTuple):
    tokens: int = 0
    cost_usd: float = 0.0

    def plus(self, tokens: int, cost_usd: float) -> "Spending":
        return Spending(self.tokens + tokens, self.cost_usd + cost_usd)


class Contributed(NamedTuple):
    answers: int = 0
    chars: int = 0


class Visit(NamedTuple):
    """A person's latest message to a session."""

    path: str
    time: int
    is_channel: bool


class Speaker(NamedTuple):
    """Who last wrote through a chat app."""

    sender: str
    time: int
    scope: str

    @property
    def is_in_private(self) -> bool:
        """A direct chat has the owner's scope, or one that is named after its user."""
        return self.scope == OWNER_SCOPE or self.scope.rpartition("/")[2] == self.sender.partition(":")[2]


@dataclass
class CheckIns:
    latest: CheckInStarted | None = None
    is_running: bool = False
    ended_at: int = 0
    failures: int = 0
    """In a row."""
    report: CheckInReported | None = None
    last_said: str = ""
    last_said_at: int = 0


@dataclass
class Echoes:
    first_reaction: int = 0
    first_reaction_time: int = 0
    weight: int = 0
    is_paused: bool = False


@dataclass
class Trouble:
    """One model's failures since it last answered."""

    since: int
    last: ModelFailed
    count: int = 0
    is_hopeless: bool = False


@dataclass
class Attempts:
    """How calls to models have gone since the last ending."""

    troubles: dict[str, Trouble] = field(default_factory=dict)
    overflows: int = 0
    room_tokens: int | None = None
    """A provider's refusal showed that messages must fit this."""
    failed_summaries: int = 0
    user_was_told: bool = False
    is_over_daily_budget: bool = False


@dataclass
class Turn:
    scope: str = ""
    """That of its first input. Inputs of another scope wait for a turn of their own."""
    author: Author = field(default_factory=Author)
    """Of the last input that the model has seen."""
    started_at: int = 0
    """When the first input that the model has seen was accepted."""
    keys: list[str] = field(default_factory=list)
    """Of the inputs that the model has seen, which the ending settles."""
    requests: list[UserMessage] = field(default_factory=list)
    inputs: set[int] = field(default_factory=set)
    """The offsets of those inputs."""
    late_context: list[UserMessage] = field(default_factory=list)
    block: tuple[int, str] | None = None
    """The offset of a message that a contributor blocked, and why."""
    last_input: int = 0
    caller: str = ""
    reply_to: str = ""
    steps: int = 0
    answered_at: int = 0
    """The offset of the latest answer."""
    calls: list[Call] = field(default_factory=list)
    """Empty again once all have results."""
    was_cut_off: bool = False
    has_asked: bool = False
    is_briefed: bool = False
    answer: str | None = None
    results_seen: set[bytes] = field(default_factory=set)
    steps_without_progress: int = 0
    advised_at_step: int = 0
    is_out_of_steps: bool = False
    unknown_outcomes: int = 0
    resumptions: int = 0
    """Takeovers since the last finished step."""
    usage: Usage = field(default_factory=Usage)
    set_aside: Spending = field(default_factory=Spending)
    """The budgets of its background children, which may outlast it."""


@dataclass
class Session:
    path: str = ""
    incarnation: int = 0
    offset: int = 0
    named_scope: str = ""
    model: str = ""
    steering: Steering = "steer"
    briefing: str = ""
    briefed_scope: str = ""
    timezone: str = "UTC"
    started_at: int = 0
    time_told_at: int = 0
    """The last time that the model was told."""
    transcript: Transcript = field(default_factory=Transcript)
    unseen: list[Unseen] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    turn: Turn | None = None
    has_had_turn: bool = False
    last_turn_ms: int = 0
    attempts: Attempts = field(default_factory=Attempts)
    usage: Usage = field(default_factory=Usage)
    asides: list[str] = field(default_factory=list)
    """What the model is to learn with the next message."""
    schedules: dict[str, ScheduleCreated] = field(default_factory=dict)
    schedule_authors: dict[str, Author] = field(default_factory=dict)
    children: dict[str, Child] = field(default_factory=dict)
    delegators: dict[str, Author] = field(default_factory=dict)
    """Of the latest children, by path. One that was stopped may have a schedule on its way."""
    children_started: int = 0
    offers: dict[str, Offer] = field(default_factory=dict)
    """Messages in the chat that have buttons, by the approval that they ask for."""
    unreported: Spending = field(default_factory=Spending)
    spent_in: str = ""
    """The scope that is to be told of it."""
    spending_day: int = 0
    spent_that_day: Spending = field(default_factory=Spending)
    """In a scope's reserved session, what was reported to it. In the scope's own chat, what is held back."""
    visit: Visit | None = None
    """Until it has been reported, with the spending."""
    speaker: Speaker | None = None
    echoes: Echoes = field(default_factory=Echoes)
    contributed: dict[int, Contributed] = field(default_factory=dict)
    """By the offset of the message."""
    withheld: set[int] = field(default_factory=set)
    """The offsets of messages that were blocked before the model saw them."""
    transfer: str | None = None
    """The fork or import that is still copying events to the session."""
    forked_from: str = ""

    # A child's.
    task: TaskDelegated | None = None
    report: TaskFinished | None = None

    # A scope's reserved session's.
    notebook: Notebook | None = None
    latest_chat: Visit | None = None
    spoke_at: int = 0

    # The heartbeat's.
    check_ins: CheckIns | None = None

    @property
    def own_scope(self) -> str:
        return self.named_scope or OWNER_SCOPE

    @property
    def scope(self) -> str:
        return (self.turn and self.turn.scope) or self.named_scope or OWNER_SCOPE

    @property
    def agent_path(self) -> str:
        """What chooses the named agent. A fork keeps the prompt and the tools of its original."""
        return self.forked_from or self.path


def total(first: Usage, second: Usage) -> Usage:
    return Usage(
        input_tokens=first.input_tokens + second.input_tokens,
        cached_tokens=first.cached_tokens + second.cached_tokens,
        output_tokens=first.output_tokens + second.output_tokens,
        cost_usd=first.cost_usd + second.cost_usd,
    )
