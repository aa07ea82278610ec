"""`/tokens`: the owner issues, lists and revokes tokens with limited rights."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from headrace.clock import now_ms
from headrace.events import PAYLOADS
from headrace.events.access import TokenIssued
from headrace.events.envelope import MAX_TYPE_CHARS
from headrace.events.late_context import MAX_PREFIXES, ContextContributed
from headrace.events.public import iso_time
from headrace.kafka.control import Control
from headrace.paths import RESERVED, checked_prefix
from headrace.rights import NAME_PATTERN, Forbidden, check_type
from headrace_ingest.bodies import documented_body, read_model
from headrace_ingest.callers import new_secret, token_key

MAX_TOKENS = 1000
MAX_BODY_BYTES = 64 * 2**10
MAX_TYPES = 64


def _grantable_prefix(prefix: str) -> str:
    if (prefix := checked_prefix(prefix)).startswith(RESERVED):
        raise ValueError(f"paths that start with {RESERVED} are Headrace's own")
    return prefix


def _grantable_type(event_type: str) -> str:
    try:
        if event_type in PAYLOADS and event_type != ContextContributed.TYPE:
            check_type(event_type)
    except Forbidden as error:
        raise ValueError(str(error)) from None
    return event_type


_Type = Annotated[
    str, StringConstraints(strip_whitespace=True, pattern=r"^[\w*][\w.:/*-]*$", max_length=MAX_TYPE_CHARS)
]


class Rights(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(pattern=NAME_PATTERN, description="Its events get the provenance `processor:NAME`.")
    prefixes: list[Annotated[str, AfterValidator(_grantable_prefix)]] = Field(
        min_length=1, max_length=MAX_PREFIXES
    )
    read: list[_Type] = Field(default=[], max_length=MAX_TYPES, description="`*` stands for anything.")
    append: list[Annotated[_Type, AfterValidator(_grantable_type)]] = Field(
        default=[], max_length=MAX_TYPES, description="`*` matches only custom types."
    )


class ListedToken(Rights):
    issued_at: str


class NewToken(ListedToken):
    token: str = Field(description="Shown only this once.")


class TokenList(BaseModel):
    tokens: list[ListedToken]


def tokens_router(control: Control) -> APIRouter:
    router = APIRouter(prefix="/tokens", tags=["tokens"])

    @router.post("", status_code=201, response_model=NewToken, openapi_extra=documented_body(Rights))
    async def issue_token(request: Request, response: Response) -> dict[str, Any]:
        rights = await read_model(request, Rights, MAX_BODY_BYTES)
        if not (rights.read or rights.append):
            raise HTTPException(422, "the token could do nothing; name types to `read` or `append`")
        if control.get(token_key(rights.name), TokenIssued):
            raise HTTPException(409, f"there is a token named {rights.name}; revoke it first")
        if len(list(control.entries(TokenIssued))) >= MAX_TOKENS:
            raise HTTPException(409, f"there are {MAX_TOKENS} tokens already")
        secret, sha256 = new_secret(rights.name)
        token = TokenIssued(**rights.model_dump(), sha256=sha256, issued_at=now_ms())
        await control.put(token_key(token.name), token, "owner")
        response.headers["Cache-Control"] = "no-store"
        return _shown(token) | {"token": secret}

    @router.get("", response_model=TokenList)
    async def list_tokens() -> dict[str, Any]:
        return {"tokens": [_shown(token) for _, token in sorted(control.entries(TokenIssued))]}

    @router.delete("/{name}", status_code=204)
    async def revoke_token(name: str) -> None:
        """Its open streams get nothing more."""
        if not control.get(token_key(name), TokenIssued):
            raise HTTPException(404, "there is no token with that name")
        await control.put(token_key(name), None, "owner")

    return router


def _shown(token: TokenIssued) -> dict[str, Any]:
    return token.model_dump(exclude={"sha256"}) | {"issued_at": iso_time(token.issued_at)}
