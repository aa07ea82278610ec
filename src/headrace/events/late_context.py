"""What processors say about a message while the agent waits for them (G9)."""

from typing import Annotated, Literal

from pydantic import Field

from headrace.events.envelope import Payload

ANNOUNCE_INTERVAL_SECONDS = 1
PRESENCE_SECONDS = 3
"""A contributor that has been silent for this long is no longer waited for."""
MAX_TEXT_CHARS = 8000
MAX_SOURCES = 20
MAX_SOURCE_CHARS = 300
MAX_PREFIXES = 32

Verdict = Literal["context", "pass", "flag", "block"]
ContributorName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._/-]{0,129}$")]


class ContributorAnnounced(Payload):
    """In `late-context`: this contributor has caught up on the partition. Lapses unless it is sent again."""

    TYPE = "contributor.announced"
    name: ContributorName
    prefixes: tuple[str, ...] = Field(default=("/",), max_length=MAX_PREFIXES)
    """It answers every message in these subtrees. None means that it is leaving."""


class ContextContributed(Payload):
    """In `late-context`: a contributor's answer to the message whose offset is in `cause`."""

    TYPE = "context.contributed"
    name: ContributorName
    verdict: Verdict
    text: str = ""
    """The context, or the reason for a flag or a block."""
    sources: tuple[str, ...] = ()


class ContextAdded(Payload):
    """A contributor's context, flag or block, as the session took it. `cause` is the message."""

    TYPE = "context.added"
    name: str
    verdict: Verdict
    text: str
    sources: tuple[str, ...] = ()
    is_late: bool = False
    """It missed the first model call that saw the message."""


def capped(answer: ContextContributed, max_chars: int = MAX_TEXT_CHARS) -> ContextContributed:
    sources = tuple(source[:MAX_SOURCE_CHARS] for source in answer.sources[:MAX_SOURCES])
    return answer.model_copy(update={"text": answer.text[:max_chars], "sources": sources})
