"""The events that close a copied history. Until one of them, the session owes nothing."""

from headrace.events.envelope import Payload


class CopyClosed(Payload):
    """`cause` is the last of the copied events."""


class SessionForked(CopyClosed):
    """This session goes on by itself, from a copy of the start of `source`."""

    TYPE = "session.forked"
    source: str


class SessionImported(CopyClosed):
    """This session was restored from an export."""

    TYPE = "session.imported"
