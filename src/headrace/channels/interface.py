"""What a channel provides. Only `configured`, `parts`, `send` and one way to receive are needed."""

import hmac
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import orjson
from pydantic import field_validator

from headrace.channels.errors import PermanentError, WebhookRefused
from headrace.channels.http import Http
from headrace.events.delivery import Choice, File, Offer, ReplyRequested
from headrace.events.inputs import Attachment, CommandReceived, MessageReceived, parse_command
from headrace.settings import CommaList, Environment


class Audience(Environment):
    """Who may talk to the agent without pairing. A channel's settings extend this."""

    allow: CommaList = ()
    """The ids of users and groups, or `*`."""
    owner: CommaList = ()
    """The owner's own user ids. Their direct messages use the owner's workspace and memory."""

    @field_validator("owner")
    @classmethod
    def _names_people(cls, ids: tuple[str, ...]) -> tuple[str, ...]:
        if "*" in ids:
            raise ValueError("list the owner's own ids; to let everyone in, put * in the allow list")
        return ids

    def admits(self, user_id: str) -> bool:
        """In any chat, and not only in the groups that are listed."""
        return "*" in self.allow or user_id in self.allow or user_id in self.owner


@dataclass(frozen=True, slots=True)
class Incoming:
    """Something that a person said, before Headrace has decided whether to listen."""

    path: str
    key: str
    """The same for every delivery of this message, and for no other message."""
    user_id: str
    scope: str
    payload: MessageReceived | CommandReceived
    user_name: str = ""
    group_id: str = ""
    """Empty in a direct message."""
    is_addressed: bool = True
    """False for what is said near the bot but not to it. That is heard only in a thread it has joined."""
    is_thread: bool = False
    """Addressing the bot here makes it join, and hear all that follows."""


@dataclass(frozen=True, slots=True)
class Part:
    """What one API call sends."""

    text: str = ""
    markup: str = ""
    """The text in the platform's format, where it has any styling."""
    file: File | None = None
    reply_to: str = ""
    choices: tuple[Choice, ...] = ()


class Webhook(NamedTuple):
    headers: Mapping[str, str]
    """Names are in lower case."""
    body: bytes

    def require(self, header: str, expected: str) -> None:
        """Refuse the request unless the header holds this secret or signature."""
        if not (expected and hmac.compare_digest(self.headers.get(header, "").encode(), expected.encode())):
            raise WebhookRefused(401, f"the {header} header is missing or wrong")

    def json(self) -> Any:
        try:
            return orjson.loads(self.body)
        except orjson.JSONDecodeError as error:
            raise WebhookRefused(400, f"the body is not JSON: {error}") from None


class Intake(Protocol):
    """Ingest, as a channel sees it."""

    async def accept(self, incoming: Incoming) -> bool:
        """Whether it was let in. Confirm to the platform only after this returns.

        Raises Unavailable if Kafka is down.
        """

    def report(self, problem: str | None) -> None:
        """Say why the channel has lastingly stopped hearing, or that it hears again."""


class Channel(ABC):
    """A chat platform. Its sessions are those under `/NAME`, and their paths are their addresses."""

    name: str
    """Set when the channel is loaded."""
    audience: Audience
    exclusive_listener: str = ""
    """Of the processes whose channels set the same text here, only one runs `listen` at a time."""
    typing_refresh_seconds: float = 0
    """The least time between calls of `show_typing`, unless a reply came between them."""

    @classmethod
    @abstractmethod
    def configured(cls, http: Http) -> Self | None:
        """The channel as its settings describe it, or None if it is off. Makes no calls."""

    async def receive(self, webhook: Webhook, intake: Intake) -> Mapping[str, Any] | None:
        """Check and handle `POST /webhooks/NAME`. Returns the answer's JSON, if it needs any."""
        raise WebhookRefused(404, f"{self.name} is not set up to receive webhooks")

    async def listen(self, intake: Intake) -> None:
        """Poll or hold a socket, for as long as ingest runs."""
        return

    async def diagnose(self) -> str:
        """For `headrace doctor`: try the credentials, and say how the channel is set up. Sends nothing."""
        return "configured"

    async def enrich(self, incoming: Incoming, *, is_joining: bool) -> Incoming:
        """Add what costs an API call. Runs only for group messages that will reach the agent."""
        return incoming

    async def download(self, attachment: Attachment) -> bytes:
        raise PermanentError(f"{self.name} can't download files")

    @abstractmethod
    def parts(self, reply: ReplyRequested) -> list[Part]:
        """Pure, because after a restart a reply resumes at the number of a part."""

    @abstractmethod
    async def send(self, path: str, part: Part) -> str:
        """Returns the platform's id for the message. Raises TransientError or PermanentError."""

    async def withdraw(self, path: str, offer: Offer) -> None:
        """Take the buttons off a part that was sent with `choices`."""
        return

    async def show_seen(self, path: str, message_id: str) -> None:
        """A message has just arrived."""
        await self.show_typing(path)

    async def show_typing(self, path: str) -> None:
        """Called every few seconds during a turn. What it shows must lapse by itself."""
        return

    async def clear_typing(self, path: str) -> None:
        """Called if no reply is coming to clear it, or if the reply may have got there first."""
        return

    def has_drafts(self, path: str) -> bool:
        return False

    async def show_draft(self, path: str, turn: str, text: str) -> None:
        """Preview the answer so far. The final text is still sent as a reply."""
        return


def utterance(message: MessageReceived) -> MessageReceived | CommandReceived:
    """The message, or the chat command that it spells."""
    command = None if message.is_edit or message.attachments else parse_command(message.text)
    if command is None:
        return message
    return CommandReceived(name=command[0], argument=command[1], message_id=message.message_id)


def pressed(data: str, message_id: str) -> CommandReceived | None:
    """What a button asks for. A client can send any data, so it counts for no more than if it were typed."""
    said = utterance(MessageReceived(text=data, message_id=message_id))
    return said if isinstance(said, CommandReceived) else None


def with_choices(parts: list[Part], choices: tuple[Choice, ...]) -> list[Part]:
    """Buttons go last, so that nobody decides before they have been shown everything."""
    return [*parts[:-1], replace(parts[-1], choices=choices)] if parts and choices else parts
