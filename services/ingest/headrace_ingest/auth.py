"""Who is calling: the owner, or the holder of a token that the owner issued."""

import hmac
from collections import Counter
from time import monotonic
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from headrace.runtime import Runtime
from headrace.sign_in import SignIn
from headrace_ingest.callers import Caller, issued_token
from headrace_ingest.console.cookies import is_signed_in

MAX_REQUESTS_PER_TOKEN_PER_SECOND = 500

_bearer = HTTPBearer(
    auto_error=False,
    description="HEADRACE_TOKEN, the file `token` in the data folder, or one from `headrace tokens issue`",
)


class Authenticator:
    """The application keeps one, as `app.state.authenticator`."""

    def __init__(self, runtime: Runtime) -> None:
        self._control = runtime.control
        self._owner_token = runtime.settings.owner_token().encode()
        self._second = 0
        self._requests: Counter[str] = Counter()
        self.sign_in = SignIn(runtime.settings.owner_token())

    def identify(self, request: Request, offered: HTTPAuthorizationCredentials | None) -> Caller:
        # Headers arrive as Latin-1, which gives back their bytes.
        secret = offered.credentials.strip().encode("latin-1") if offered else b""
        if hmac.compare_digest(secret, self._owner_token):
            return Caller.of(request, None)
        if token := issued_token(self._control, secret):
            self._count_request(token.name)
            return Caller.of(request, token)
        if not offered and is_signed_in(request, self.sign_in):
            return Caller.of(request, None)
        fault = "the bearer token is wrong" if offered else "send the token as `Authorization: Bearer …`"
        raise HTTPException(401, fault, {"WWW-Authenticate": "Bearer"})

    def _count_request(self, name: str) -> None:
        if (second := int(monotonic())) != self._second:
            self._second, self._requests = second, Counter()
        self._requests[name] += 1
        if self._requests[name] > MAX_REQUESTS_PER_TOKEN_PER_SECOND:
            fault = f"a token may make {MAX_REQUESTS_PER_TOKEN_PER_SECOND} requests a second"
            raise HTTPException(429, fault, {"Retry-After": "1"})


async def _caller(
    request: Request, offered: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Caller:
    authenticator: Authenticator = request.app.state.authenticator
    return authenticator.identify(request, offered)


AnyCaller = Annotated[Caller, Depends(_caller)]
"""A route that takes this must check the caller's rights itself."""


async def owner_only(caller: AnyCaller) -> None:
    caller.must_be_owner()
