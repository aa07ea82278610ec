"""The owner's bearer token."""

import hmac
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

_bearer = HTTPBearer(auto_error=False, description="HEADRACE_TOKEN, or the file `token` in the data folder")


def owner_only(token: str) -> Callable[..., Awaitable[None]]:
    async def check(offered: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]) -> None:
        # Headers arrive as Latin-1, which gives back their bytes.
        if not (
            offered and hmac.compare_digest(offered.credentials.strip().encode("latin-1"), token.encode())
        ):
            fault = "the bearer token is wrong" if offered else "send the token as `Authorization: Bearer …`"
            raise HTTPException(401, fault, {"WWW-Authenticate": "Bearer"})

    return check
