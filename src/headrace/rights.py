"""What a processor may write, whatever its token says and however it is run."""

from headrace.errors import HeadraceError
from headrace.events import Custom, Event, Payload
from headrace.events.delivery import ReplyRequested
from headrace.events.inputs import AgentTriggered

NAME_PATTERN = r"^[a-z0-9][a-z0-9._-]{0,63}$"
NAME_RULE = "up to 64 lower-case letters, digits and . _ -, starting with a letter or digit"
PROCESSOR_HEADER = "Headrace-Processor"
GROUP_PREFIX = "processor."
GRANTABLE = (AgentTriggered.TYPE, ReplyRequested.TYPE)
"""Of Headrace's own inputs. The others speak for a person, or change what a session may do."""

_PROVENANCE = "processor:"


class Forbidden(HeadraceError):
    """The sender lacks the right. Trying again won't help."""


def processor_provenance(name: str) -> str:
    return _PROVENANCE + name


def is_from_processor(event: Event) -> bool:
    return event.provenance.startswith(_PROVENANCE)


def processor_scope(event: Event) -> str:
    """One for each token, or its holder could have a daily budget for each name that it makes up."""
    return f"processors/{event.provenance.removeprefix(_PROVENANCE).partition('/')[0]}"


def own_key(name: str, key: str) -> str:
    """A processor's idempotency keys are its own, so it can't use up the key of a message yet to come."""
    return f"{processor_provenance(name)}#{key}"


def check_type(event_type: str) -> None:
    """For one of Headrace's own types."""
    if event_type not in GRANTABLE:
        raise Forbidden(
            f"a processor can't append {event_type}; only {', '.join(GRANTABLE)} and types of its own"
        )


def check_payload(payload: Payload) -> None:
    if not isinstance(payload, Custom):
        check_type(payload.TYPE)
    if isinstance(payload, AgentTriggered) and payload.scope:
        raise Forbidden("a processor can't choose a session's scope")
    if isinstance(payload, ReplyRequested) and (payload.choices or payload.withdraws):
        raise Forbidden(
            "a processor can't offer buttons or remove them, because pressing one sends a command"
        )
