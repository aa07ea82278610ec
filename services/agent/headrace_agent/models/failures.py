"""Sorts providers' errors by what should happen next.

The status alone misleads: a spent account is a 429, a bad Google key a 400, a full llama.cpp context a 500.
"""

import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp
import orjson

from headrace.events.steps import FailureKind
from headrace.redaction import redact
from headrace_agent.models.encoding import encode, mended

MAX_MESSAGE_CHARS = 300
MAX_ERROR_BYTES = 64 * 1024
MAX_RETRY_AFTER_SECONDS = 24 * 3600


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_DENIED = _any_of(
    r"insufficient[_ ](quota|balance|credits|funds)",
    r"credit balance is too low|billing_(hard_limit|not_active|error)",
    r"api[_ ]key[_ ](not valid|invalid|expired)|(invalid|incorrect)[_ ](x-)?api[_ -]key",
    r"authentication_error|permission_error",
)
# Also OpenAI's 429 for one request that exceeds a whole minute's allowance, which no wait cures.
_TOO_LARGE = _any_of(r"request[_ ](entity )?too[_ ]large")
_RATE_LIMITED = _any_of(r"rate[_ ]?limit|too many requests|throttl|resource_exhausted|tokens per (min|day)")
_OVERFLOW = _any_of(
    r"context[_ ]?(length|window|size|limit)",
    r"(prompt|input|request)( is)? too long|maximum prompt length|too many (input )?tokens",
    r"input token count.{0,40}exceeds|exceeded model token limit|token count.{0,40}exceeds the limit",
    r"reduce the length of the messages|tokens.{0,30}max_new_tokens",
    r"maximum model length|input length.{0,40}exceed",
)
_BAD_REASONING = _any_of(
    r"signature|reasoning_(content|details)|encrypted[_ ]content",
    r"thinking.{0,3} block|expected .thinking|'reasoning' item|of type 'reasoning'|item with id 'rs_",
)
# Local servers say these with a 500, but the same request would fail again.
_UNSUPPORTED = _any_of(r"image input is not supported|failed to (load|process|decode) image|requires --jinja")
_GARBLED_CALL = _any_of(r"tool_use_failed|output_parse_failed")
_RETRY_DELAY = re.compile(r"retryDelay\W+([\d.]+)s")
_TEMPORARY_STATUSES = (408, 409, 425, 498, 499)


class ModelError(Exception):
    def __init__(self, kind: FailureKind, message: str, retry_after_seconds: float | None = None) -> None:
        message = mended(" ".join(redact(message).split()))
        self.kind = kind
        self.message = (
            message if len(message) <= MAX_MESSAGE_CHARS else message[: MAX_MESSAGE_CHARS - 1] + "…"
        )
        self.retry_after_seconds = retry_after_seconds
        super().__init__(self.message)


def from_response(status: int | None, body: str, headers: Mapping[str, str] | None = None) -> ModelError:
    summary = _summary(body)
    message = f"HTTP {status}: {summary}".removesuffix(": ") if status else summary
    return ModelError(_classify(status, body), message, _retry_after_seconds(headers or {}, body))


def from_connection(error: BaseException) -> ModelError:
    return ModelError("unavailable", f"the connection failed: {str(error) or type(error).__name__}")


def is_stale_connection(error: BaseException | None) -> bool:
    """Whether this is how a kept-alive connection fails once the server has dropped it."""
    dropped = aiohttp.ServerDisconnectedError | aiohttp.ClientOSError | aiohttp.ClientConnectionResetError
    return isinstance(error, dropped) and not isinstance(error, aiohttp.ClientConnectorError)


def from_chunk(error: Any) -> ModelError:
    """An error that came inside a 200 response."""
    status = None
    if isinstance(error, dict):
        code = str(error.get("code") or error.get("status_code"))
        if re.fullmatch(r"[45]\d\d", code):
            status = int(code)
        elif error.get("type") == "invalid_request_error":
            status = 400
    return from_response(status, encode({"error": error}).decode())


def _classify(status: int | None, body: str) -> FailureKind:
    if status in (401, 402, 403) or _DENIED.search(body):
        return "denied"
    if status == 413 or _TOO_LARGE.search(body):
        return "overflow"
    if status == 429 or _RATE_LIMITED.search(body):
        return "rate_limited"
    if _OVERFLOW.search(body):
        return "overflow"
    if _UNSUPPORTED.search(body):
        return "rejected"
    if status is None or status >= 500 or status in _TEMPORARY_STATUSES:
        return "unavailable"
    if _GARBLED_CALL.search(body):
        return "unusable"
    return "bad_reasoning" if _BAD_REASONING.search(body) else "rejected"


def _summary(body: str) -> str:
    """The provider's own sentence, from the JSON that may surround it."""
    try:
        found = orjson.loads(body[body.index("{") : body.rindex("}") + 1])
    except ValueError:
        return re.sub(r"<[^<>]*>", " ", body).strip()
    while isinstance(found, dict):
        found = found.get("error") or found.get("message") or found.get("detail")
    return found if isinstance(found, str) else body


def _retry_after_seconds(headers: Mapping[str, str], body: str) -> float | None:
    headers = {name.lower(): value for name, value in headers.items()}
    if (milliseconds := _number(headers.get("retry-after-ms", ""))) is not None:
        seconds: float | None = milliseconds / 1000
    elif (seconds := _number(value := headers.get("retry-after", ""))) is None:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except (ValueError, OverflowError):
            seconds = _number(match[1]) if (match := _RETRY_DELAY.search(body)) else None
    return None if seconds is None else min(max(seconds, 0), MAX_RETRY_AFTER_SECONDS)


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
