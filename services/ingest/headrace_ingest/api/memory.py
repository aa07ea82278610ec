"""`/memory`: the owner reads and changes what is remembered of any user or group."""

import uuid
from datetime import datetime
from typing import Annotated, Any, Literal

import orjson
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from headrace.clock import now_ms
from headrace.errors import Unavailable
from headrace.events import Event, Payload
from headrace.events.inputs import OWNER_SCOPE
from headrace.events.memory import (
    MAX_LONG_TERM_CHARS,
    MAX_NOTE_CHARS,
    MemoryEdited,
    MemoryForgotten,
    MemoryNoted,
)
from headrace.kafka.log import Log
from headrace.owners import Owners
from headrace.paths import checked_path, scope_path
from headrace.redaction import redact
from headrace_ingest.bodies import documented_body, read_model

MAX_BODY_BYTES = 256 * 2**10
MAX_COMMIT_POLLS = 4


class Note(BaseModel):
    id: int
    time: datetime
    text: str
    is_distilled: bool = False


class Memory(BaseModel):
    version: int = Field(description="Of long-term memory. 0 until it is first written.")
    long_term: str
    notes: list[Note]
    is_distilling_paused: bool


class Version(BaseModel):
    number: int
    time: datetime
    author: Literal["owner", "distillation"]
    chars: int


class LongTerm(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    text: str = Field(max_length=MAX_LONG_TERM_CHARS)
    version: int = Field(ge=0, lt=2**63, description="In an edit, the version that it replaces.")


class NewNote(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    text: str = Field(min_length=1, max_length=MAX_NOTE_CHARS)


async def _path(scope: Annotated[str, Query(description="Such as `telegram/42`.")] = OWNER_SCOPE) -> str:
    try:
        return checked_path(scope_path(scope.strip().strip("/")))
    except ValueError:
        raise HTTPException(400, "a scope looks like owner, telegram/42 or slack/T1/U1") from None


ScopePath = Annotated[str, Depends(_path)]
Number = Annotated[int, Path(ge=1, lt=2**63)]


class MemoryRoutes:
    def __init__(self, log: Log, owners: Owners) -> None:
        self._log, self._owners = log, owners
        self.router = router = APIRouter(prefix="/memory", tags=["memory"])
        router.get("")(self.read_memory)
        router.put("", openapi_extra=documented_body(LongTerm))(self.edit_memory)
        router.post("/notes", status_code=201, openapi_extra=documented_body(NewNote))(self.add_note)
        router.delete("/notes/{note}", status_code=204)(self.forget_note)
        router.get("/versions")(self.list_versions)
        router.get("/versions/{number}")(self.read_version)

    async def read_memory(self, path: ScopePath) -> Memory:
        """Long-term memory and the daily notes."""
        return Memory(**await self._ask(path, "memory", part="all"))

    async def edit_memory(self, request: Request, path: ScopePath) -> LongTerm:
        """Replace long-term memory. 409 if `version` is no longer the latest."""
        edit = await read_model(request, LongTerm, MAX_BODY_BYTES)
        # The session has the last word. Looking first only keeps a hopeless edit out of its journal.
        versions = await self.list_versions(path)
        if edit.version == _latest(versions):
            text = redact(edit.text)[:MAX_LONG_TERM_CHARS]
            event = await self._commit(path, MemoryEdited(text=text, base_version=edit.version))
            versions = await self.list_versions(path)
            if any(version.number == event["offset"] for version in versions):
                return LongTerm(text=text, version=event["offset"])
        raise HTTPException(
            409, f"not saved: the edit is of version {edit.version}, and the latest is {_latest(versions)}"
        )

    async def add_note(self, request: Request, path: ScopePath) -> Note:
        """Add a daily note, as `remember` does."""
        note = await read_model(request, NewNote, MAX_BODY_BYTES)
        text = redact(note.text)[:MAX_NOTE_CHARS]
        event = await self._commit(path, MemoryNoted(to=path, text=text))
        return Note(id=event["offset"], time=event["time"], text=text)

    async def forget_note(self, path: ScopePath, note: Number) -> None:
        """Withdraw a note. What was distilled from it stays in long-term memory until that is edited."""
        if all(known.id != note for known in (await self.read_memory(path)).notes):
            raise HTTPException(404, f"there is no note {note}")
        await self._commit(path, MemoryForgotten(note=note))

    async def list_versions(self, path: ScopePath) -> list[Version]:
        """The latest versions of long-term memory, oldest first."""
        return [Version(**version) for version in await self._ask(path, "memory", part="versions")]

    async def read_version(self, path: ScopePath, number: Number) -> LongTerm:
        """Long-term memory as it once was."""
        if any(version.number == number for version in await self.list_versions(path)):
            for event in (await self._ask(path, "events", after=number - 1, limit=1))["events"]:
                return LongTerm(text=event["payload"]["text"], version=number)
        raise HTTPException(404, f"there is no version {number}")

    async def _ask(self, path: str, question: str, **query: str | int) -> Any:
        _, body = await self._owners.ask_about(path, question, **query)
        return orjson.loads(body or "null")

    async def _commit(self, path: str, payload: Payload) -> Any:
        key = uuid.uuid4().hex
        event = Event(path=path, time=now_ms(), idempotency_key=key, provenance="owner", payload=payload)
        await self._log.store(self._log.topics.inbox, event)
        for _ in range(MAX_COMMIT_POLLS):
            try:
                if stored := await self._ask(path, "outcome", key=key, wait="commit"):
                    return stored
            except Unavailable:
                break
        raise Unavailable("Kafka has the change, but no agent has taken it yet; look before you repeat it")


def _latest(versions: list[Version]) -> int:
    return versions[-1].number if versions else 0
