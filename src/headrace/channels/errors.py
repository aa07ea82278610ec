"""How a call to or from a chat platform fails."""

from headrace.errors import HeadraceError
from headrace.redaction import redact

MAX_REASON_CHARS = 300
FIRST_BACKOFF_SECONDS = 0.5


class ChannelError(HeadraceError):
    """The message is short and free of secrets, so it can be journalled and shown."""

    def __init__(self, reason: str) -> None:
        super().__init__(" ".join(redact(reason).split())[:MAX_REASON_CHARS])


class TransientError(ChannelError):
    """The same call may work later."""

    def __init__(
        self, reason: str, *, retry_after_seconds: float | None = None, outcome_unknown: bool = False
    ) -> None:
        super().__init__(reason)
        self.retry_after_seconds = retry_after_seconds
        self.outcome_unknown = outcome_unknown
        """The platform may have carried the call out."""


class PermanentError(ChannelError):
    """The platform will never accept this call."""


class Unreachable(PermanentError):
    """The platform will accept nothing for this chat, so it can't be told of the failure either."""


class WebhookRefused(HeadraceError):
    """A webhook request is not authentic, or not readable."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def pause_after(error: Exception, failures: int, max_backoff_seconds: float) -> float:
    """Seconds to wait after the nth failure in a row: what the platform asked for, or a doubling pause."""
    if isinstance(error, TransientError) and error.retry_after_seconds is not None:
        return error.retry_after_seconds
    return min(FIRST_BACKOFF_SECONDS * 2.0 ** min(failures - 1, 30), max_backoff_seconds)
