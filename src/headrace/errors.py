"""Errors whose message is one line that a person can act on."""

from pydantic import ValidationError


class HeadraceError(Exception):
    """Shown without a stack trace."""


class Unavailable(HeadraceError):
    """Something that Headrace depends on is down or full. The same call may work later."""


def explain(error: ValidationError, prefix: str = "") -> str:
    """Name each bad field and its fault, without the value, which may be a secret."""
    faults = []
    for fault in error.errors()[:5]:
        field = prefix + ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        faults.append(f"{field.rstrip('.')}: {message}" if field else message)
    return "; ".join(faults)
