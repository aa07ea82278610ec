"""What a caller may read and append. The owner may do anything."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from fastapi import HTTPException, Request

from headrace.events import PAYLOADS, Custom, Payload
from headrace.events.access import TokenIssued
from headrace.events.context import SessionBriefed
from headrace.kafka.control import Control
from headrace.paths import is_under, is_within, parent_of
from headrace.rights import (
    NAME_PATTERN,
    NAME_RULE,
    PROCESSOR_HEADER,
    Forbidden,
    check_payload,
    own_key,
    processor_provenance,
)

_SECRET_PREFIX = "hrt_"


def token_key(name: str) -> str:
    return f"token/{name}"


def new_secret(name: str) -> tuple[str, str]:
    """A secret and its hash. It is random and long, so a fast hash is enough."""
    secret = f"{_SECRET_PREFIX}{name}_{secrets.token_hex(24)}"
    return secret, hashlib.sha256(secret.encode()).hexdigest()


def issued_token(control: Control, secret: bytes) -> TokenIssued | None:
    name = secret.decode("latin-1").removeprefix(_SECRET_PREFIX).rpartition("_")[0]
    token = control.get(token_key(name), TokenIssued)
    return token if token and hmac.compare_digest(hashlib.sha256(secret).hexdigest(), token.sha256) else None


@dataclass(frozen=True, slots=True)
class Caller:
    name: str = ""
    """As a processor. Empty for the owner in person."""
    token: TokenIssued | None = None

    @classmethod
    def of(cls, request: Request, token: TokenIssued | None) -> Self:
        """Anyone may say which processor they are running, and a token can't step out of its own name."""
        name = request.headers.get(PROCESSOR_HEADER, "")
        if name and not re.fullmatch(NAME_PATTERN, name):
            raise HTTPException(400, f"{PROCESSOR_HEADER} is {NAME_RULE}")
        if token:
            name = token.name if name in ("", token.name) else f"{token.name}/{name}"
        return cls(name, token)

    @property
    def provenance(self) -> str:
        return processor_provenance(self.name) if self.name else "owner"

    def stored_key(self, key: str) -> str:
        return own_key(self.name, key) if self.name else key

    def is_revoked(self, control: Control) -> bool:
        return bool(self.token and control.get(token_key(self.token.name), TokenIssued) != self.token)

    def may_read(self, event_type: str) -> bool:
        if not self.token or event_type in self.token.read:
            return True
        # A briefing holds the scope's memory, which is from sessions that the token may not reach.
        return event_type != SessionBriefed.TYPE and _matches(event_type, self.token.read)

    def narrowed(self, prefixes: Iterable[str]) -> tuple[str, ...]:
        """The parts of these subtrees that the caller may reach."""
        allowed = self.token.prefixes if self.token else ("/",)
        shared = {
            max(one, other, key=len)
            for one in prefixes
            for other in allowed
            if is_under(one, other) or is_under(other, one)
        }
        if not shared:
            raise Forbidden(f"this token is limited to {', '.join(allowed)}")
        return tuple(sorted(shared))

    def must_be_owner(self) -> None:
        if self.name:
            raise Forbidden("only the owner may do this")

    def must_reach(self, path: str) -> None:
        allowed = self.token.prefixes if self.token else ("/",)
        if self.name and not is_within(path, allowed):
            raise Forbidden(f"{path} is outside what {self.provenance} may reach: {', '.join(allowed)}")

    def must_be_able_to_read(self, *event_types: str) -> None:
        if self.token and not self.token.read:
            raise Forbidden("this token may not read anything")
        if unreadable := [name for name in event_types if not self.may_read(name)]:
            raise Forbidden(f"this token may not read {', '.join(unreadable)}")

    def must_be_granted(self, event_type: str) -> None:
        """A wildcard covers only custom types, so that no right to act on an agent is given by accident."""
        if self.token and event_type not in self.token.append:
            is_custom = event_type not in PAYLOADS or event_type == Custom.TYPE
            if not (is_custom and _matches(event_type, self.token.append)):
                raise Forbidden(f"this token may not append {event_type}")

    def must_be_able_to_append(self, path: str, payload: Payload) -> None:
        if self.name:
            self.must_reach(path)
            if parent := parent_of(path):  # what a sub-agent says goes to its parent's chat
                self.must_reach(parent[0])
            check_payload(payload)
            self.must_be_granted(payload.type if isinstance(payload, Custom) else payload.TYPE)


def _matches(event_type: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(event_type, pattern) for pattern in patterns)
