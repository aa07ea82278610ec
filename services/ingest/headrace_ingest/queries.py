"""Parameters that several routes share."""

from typing import Annotated

from fastapi import Depends, HTTPException, Query
from pydantic import AfterValidator

from headrace.paths import MAX_PATH_LENGTH, checked_path

MAX_PAGE_LENGTH = 1000


async def _session_path(path: str) -> str:
    try:
        return checked_path("/" + path.removesuffix("/"))
    except ValueError as error:
        raise HTTPException(400, str(error)) from None


SessionPath = Annotated[str, Depends(_session_path)]
PageLength = Annotated[int, Query(ge=1, le=MAX_PAGE_LENGTH)]
Prefix = Annotated[
    str,
    Query(max_length=MAX_PATH_LENGTH, description="Only paths that start with this."),
    AfterValidator(lambda prefix: "/" + prefix.removeprefix("/")),
]
AfterPath = Annotated[str, Query(max_length=MAX_PATH_LENGTH, description="Only paths that sort after this.")]
