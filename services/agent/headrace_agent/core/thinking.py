"""What is owed when it is the model's move: make room, choose a model, and call it."""

from itertools import islice

from headrace.events.context import AgentAdvised, ContextPruned
from headrace.events.delivery import ReplyRequested
from headrace.events.steps import FailureKind
from headrace_agent.core import endings
from headrace_agent.core.messages import may_answer
from headrace_agent.core.rules import Rules
from headrace_agent.core.sizes import MIN_ROOM_TOKENS, text_tokens
from headrace_agent.core.state import Session, Turn, Unseen
from headrace_agent.core.transitions import joining
from headrace_agent.core.work import Append, Compact, FetchAttachment, Think, Wait, Work

COMPACT_AT_WINDOW_SHARE = 0.8
REQUEST_WINDOW_SHARE = 0.9
KEPT_ROOM_SHARE = 0.25
MIN_SUMMARISED_ROOM_SHARE = 0.1
MAX_FAILED_SUMMARIES = 3

# Later messages no longer cancel the call, so a flood can't keep it from ever finishing.
MAX_MESSAGES_PER_CALL = 100
MAX_PARALLEL_FETCHES = 4
NOTICE_AFTER_MS = 15_000

WARN_AT_STEPS_LEFT = (5, 2)
WARN_AT_STEPS_WITHOUT_PROGRESS = 3
MAX_STEPS_WITHOUT_PROGRESS = 6

_OUTAGE_NOTICE = "The model isn't answering right now. I have your message, and will reply when it is back."
_PROMPT_TOO_LARGE = "my instructions and tools alone are too large for the model; its owner must shorten them"
_APOLOGIES: dict[FailureKind, str] = {
    "rate_limited": "the model's rate limit did not lift in time",
    "unavailable": "the model stayed unavailable",
    "overflow": "this is too large for the model, even after shortening; /new starts afresh",
    "unusable": "the model kept giving empty answers",
    "bad_reasoning": "the model refused the conversation; /new starts afresh",
    "denied": "the model's provider refused the API key or the account",
    "rejected": "the model's provider refused the request",
}


def owed_for_model(session: Session, turn: Turn, now: int, rules: Rules) -> list[Work]:
    messages = _next_messages(session, turn)
    if turn.has_asked and not messages and any(may_answer(session, m) for m in session.unseen):
        return [endings.cancel(session, turn, "", turn.last_input)]  # the answer gets a turn of its own
    fetches: list[Work] = [FetchAttachment(m.offset, index) for m in messages for index in m.unfetched]
    if fetches:
        return fetches[:MAX_PARALLEL_FETCHES]
    if messages and messages[-1].ready_at > now:
        return [Wait(messages[-1].ready_at)]
    if not messages and (advice := _advice(turn, rules)):
        return [Append(advice, turn.answered_at)]
    if pruning := session.transcript.pruning_due():
        return [Append(ContextPruned(through=pruning[0], cleared=pruning[1]))]

    model = choose_model(session, now, rules)
    if model is None:
        last = list(session.attempts.troubles.values())[-1].last
        is_prompts_fault = last.kind == "overflow" and _is_prompt_too_large(session, last.model, rules)
        reason = _PROMPT_TOO_LARGE if is_prompts_fault else _APOLOGIES[last.kind]
        return [endings.fail(session, turn, f"Sorry, I couldn't answer: {reason}.")]
    if isinstance(model, Wait):
        since = min(trouble.since for trouble in session.attempts.troubles.values())
        if model.until - since >= NOTICE_AFTER_MS and not session.attempts.user_was_told:
            return [Append(ReplyRequested(text=_OUTAGE_NOTICE))]
        return [model]

    room = room_tokens(session, model, rules)
    if _is_crowded(session, messages, model, rules) and (compact := compaction(session, model, room)):
        return [compact]
    return [Think(messages[-1].offset if messages else turn.last_input, model, room)]


def candidates(session: Session, rules: Rules) -> tuple[str, ...]:
    return (session.model, *rules.models[1:]) if session.model else rules.models


def choose_model(session: Session, now: int, rules: Rules) -> str | Wait | None:
    """The first model that may be called now, else when one may be, else None."""
    retry_times = []
    for model in candidates(session, rules):
        trouble = session.attempts.troubles.get(model)
        if trouble is None:
            return model
        if trouble.is_hopeless or trouble.last.retry_at - trouble.since > rules.limits.outage_seconds * 1000:
            continue
        if trouble.last.retry_at <= now:
            return model
        retry_times.append(trouble.last.retry_at)
    return Wait(min(retry_times)) if retry_times else None


def room_tokens(session: Session, model: str, rules: Rules) -> int:
    """What the messages of a request may take."""
    room = int(rules.window_tokens(model) * REQUEST_WINDOW_SHARE) - _fixed_tokens(session, rules)
    return max(MIN_ROOM_TOKENS, min(room, session.attempts.room_tokens or room))


def compaction(session: Session, model: str, room: int, *, is_asked_for: bool = False) -> Compact | None:
    """The oldest exchanges that one call can summarise, leaving recent work as it is."""
    if session.attempts.failed_summaries >= MAX_FAILED_SUMMARIES:
        return None
    transcript = session.transcript
    tokens = transcript.tokens
    kept_tokens = min(room, tokens) * KEPT_ROOM_SHARE
    through, summarised, gained = 0, 0, 0
    # A turn's latest results are what its next call is about.
    for exchange in transcript.exchanges[: -1 if session.turn and session.turn.steps else None]:
        if gained and (tokens - summarised <= kept_tokens or summarised + exchange.tokens > room):
            break
        through = exchange.offset
        summarised += exchange.tokens
        gained += 0 if exchange.is_summary else exchange.tokens
    is_worth_it = is_asked_for or gained >= min(room, tokens) * MIN_SUMMARISED_ROOM_SHARE
    return Compact(through, model, room) if gained and is_worth_it else None


def _next_messages(session: Session, turn: Turn) -> list[Unseen]:
    if session.steering == "queue":
        return [] if turn.steps and not turn.has_asked else list(islice(joining(session), 1))
    return list(islice(joining(session), MAX_MESSAGES_PER_CALL))


def _fixed_tokens(session: Session, rules: Rules) -> int:
    return rules.prompt_tokens + text_tokens(session.briefing)


def _is_prompt_too_large(session: Session, model: str, rules: Rules) -> bool:
    """A provider that has just taken more than the stated window shows that it is not."""
    return _fixed_tokens(session, rules) > rules.window_tokens(model) >= session.transcript.measured_tokens


def _is_crowded(session: Session, messages: list[Unseen], model: str, rules: Rules) -> bool:
    if _is_prompt_too_large(session, model, rules):
        return False  # no summary could help, and one that had no room would only destroy the history
    fresh = sum(text_tokens(message.text) for message in messages)
    estimated = session.transcript.tokens + fresh
    if session.attempts.room_tokens and estimated > session.attempts.room_tokens:
        return True
    request = max(estimated + _fixed_tokens(session, rules), session.transcript.measured_tokens + fresh)
    return request > rules.window_tokens(model) * COMPACT_AT_WINDOW_SHARE


def _advice(turn: Turn, rules: Rules) -> AgentAdvised | None:
    if turn.advised_at_step == turn.steps:
        return None
    steps_left = rules.limits.steps_per_turn - turn.steps
    wrap_up = "Tools are now off. Tell the user what you found, and what is left to do."
    if steps_left <= 0:
        return AgentAdvised(text=f"You have used all of this turn's steps. {wrap_up}", is_final=True)
    if turn.steps_without_progress >= MAX_STEPS_WITHOUT_PROGRESS:
        return AgentAdvised(text=f"You are stuck in a loop. {wrap_up}", is_final=True)
    if turn.steps_without_progress == WARN_AT_STEPS_WITHOUT_PROGRESS:
        return AgentAdvised(text="You keep making the same calls with the same results. Try another way.")
    if steps_left in WARN_AT_STEPS_LEFT:
        return AgentAdvised(text=f"{steps_left} steps are left in this turn. Start to wrap up.")
    return None
