"""`[mcp.NAME]` in `headrace.toml`."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, HttpUrl, model_validator

from headrace.config import Section
from headrace.tools import DEFAULT_TIMEOUT_SECONDS

# Between a server's name and its tool's. A server's name can't hold it, so no two can clash.
SEPARATOR = "__"

ServerName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*$", max_length=32)]


class ServerSection(Section):
    command: str | None = None
    args: tuple[str, ...] = ()
    cwd: Path = Path()
    env: dict[str, str] = Field(default_factory=dict)
    secrets: tuple[str, ...] = ()

    url: HttpUrl | None = None
    bearer_secret: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    secret_headers: dict[str, str] = Field(default_factory=dict)

    tools: tuple[str, ...] | None = None
    read_only: tuple[str, ...] | None = None
    rerunnable: tuple[str, ...] | None = None
    timeout_seconds: float = Field(DEFAULT_TIMEOUT_SECONDS, gt=0)
    connect_timeout_seconds: float = Field(60, gt=0)

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("set either command or url")
        kind, foreign = (
            ("url", {"args", "cwd", "env", "secrets"})
            if self.url
            else ("command", {"bearer_secret", "headers", "secret_headers"})
        )
        if misplaced := sorted(foreign & self.model_fields_set):
            raise ValueError(f"{misplaced[0]} does not go with {kind}")
        return self
