"""Request bodies, read up to a limit.

No route takes a body as a parameter, because FastAPI reads those whole, and before the token is checked.
"""

from codecs import BOM_UTF8
from typing import TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from headrace.errors import explain

_M = TypeVar("_M", bound=BaseModel)


async def read_body(request: Request, max_bytes: int) -> bytes:
    too_large = f"the body is over the limit of {max_bytes:,} bytes"
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise HTTPException(413, too_large)
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            chunks.append(chunk)
            if (size := size + len(chunk)) > max_bytes:
                raise HTTPException(413, too_large)
    except ClientDisconnect:
        raise HTTPException(400, "the connection closed before the body ended") from None
    return b"".join(chunks)


async def read_model(request: Request, shape: type[_M], max_bytes: int) -> _M:
    body = (await read_body(request, max_bytes)).removeprefix(BOM_UTF8)
    try:
        return shape.model_validate_json(body or b"{}")
    except ValidationError as error:
        raise HTTPException(422, explain(error)) from None


def documented_body(shape: type[BaseModel]) -> dict[str, object]:
    """`openapi_extra` for a route that calls `read_model`."""
    content = {"application/json": {"schema": shape.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}
