"""`headrace.toml`. Each part of Headrace validates the section that it uses."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from headrace.errors import HeadraceError, explain

SECTIONS = ("agents", "channels", "heartbeat", "limits", "mcp", "sandbox", "tools", "webhooks")

_T = TypeVar("_T")


class Section(BaseModel):
    """A misspelt key is an error, so that it can't silently leave a default in force."""

    model_config = ConfigDict(frozen=True, extra="forbid")


@dataclass(frozen=True)
class Config:
    file: Path
    tables: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, chosen: Path | None) -> Self:
        file = (chosen or Path("headrace.toml")).expanduser().resolve()
        if chosen is None and not file.exists():
            return cls(file)
        try:
            tables = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise HeadraceError(f"can't read {file}: {error}") from None
        if unknown := sorted(tables.keys() - set(SECTIONS)):
            raise HeadraceError(f"{file}: unknown section [{unknown[0]}]; use {', '.join(SECTIONS)}")
        return cls(file, tables)

    @property
    def folder(self) -> Path:
        """Where the file's relative paths start."""
        return self.file.parent

    def section(self, name: str, shape: type[_T]) -> _T:
        try:
            return TypeAdapter(shape).validate_python(self.tables.get(name, {}))
        except ValidationError as error:
            raise HeadraceError(f"{self.file}: {explain(error, f'{name}.')}") from None
