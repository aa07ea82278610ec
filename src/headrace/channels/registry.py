"""The built-in channels and those that `[channels]` in headrace.toml adds."""

import pkgutil
import runpy
from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import StringConstraints

from headrace.channels.http import Http
from headrace.channels.interface import Channel
from headrace.config import Config
from headrace.errors import HeadraceError
from headrace.paths import parent_of

BUILT_IN = {"slack": "headrace.channels.slack:Slack", "telegram": "headrace.channels.telegram:Telegram"}

WebhookName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]{0,63}$")]


class Channels:
    def __init__(self, config: Config) -> None:
        sources = BUILT_IN | config.section("channels", dict[WebhookName, str])
        self._kinds = {name: _load(config, name, source) for name, source in sources.items()}
        self._configured: dict[str, Channel] = {}

    async def __aenter__(self) -> Self:
        self._http = Http()
        try:
            for name, kind in self._kinds.items():
                if channel := kind.configured(self._http):
                    channel.name = name
                    self._configured[name] = channel
        except BaseException:
            await self._http.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._http.close()

    def __iter__(self) -> Iterator[Channel]:
        return iter(self._configured.values())

    def claims(self, path: str) -> bool:
        """Whether the path belongs to a channel, even one that is off in this process."""
        return channel_name(path) in self._kinds

    def has_chat(self, path: str) -> bool:
        """A sub-agent lives under its parent's path, and has no chat of its own."""
        return self.claims(path) and not parent_of(path)

    def serving(self, path: str) -> Channel | None:
        return self._configured.get(channel_name(path))


def channel_name(path: str) -> str:
    return path[1:].partition("/")[0]


def _load(config: Config, name: str, source: str) -> type[Channel]:
    """`source` is `package.module:Class` or `file.py:Class`."""
    where, _, attribute = source.rpartition(":")
    try:
        if where.endswith(".py"):
            kind = runpy.run_path(str(config.folder / where))[attribute]
        else:
            kind = pkgutil.resolve_name(source)
    except Exception as error:  # the owner's module can raise anything
        raise HeadraceError(f"{config.file}: channels.{name}: can't load {source}: {error!r}") from None
    if not (isinstance(kind, type) and issubclass(kind, Channel)):
        raise HeadraceError(f"{config.file}: channels.{name}: {source} is not a subclass of Channel")
    return kind
