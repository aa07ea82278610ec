"""The parts of Slack's events that Headrace uses."""

from typing import Annotated

from pydantic import BaseModel, StringConstraints

# These become segments of a session's path.
Id = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Timestamp = Annotated[str, StringConstraints(pattern=r"^[0-9]{1,20}(\.[0-9]{1,20})?$")]


class SharedFile(BaseModel):
    id: str
    name: str | None = None
    mimetype: str | None = None
    subtype: str | None = None


class Forwarded(BaseModel):
    is_share: bool = False
    text: str = ""


class Edit(BaseModel):
    ts: str


class Message(BaseModel):
    ts: Timestamp
    thread_ts: Timestamp | None = None
    subtype: str | None = None
    user: Id | None = None
    bot_id: str | None = None
    parent_user_id: str | None = None
    text: str = ""
    edited: Edit | None = None
    files: tuple[SharedFile, ...] = ()
    attachments: tuple[Forwarded, ...] = ()


class MessageEvent(Message):
    type: str
    channel: Id
    channel_type: str = ""
    message: Message | None = None
    previous_message: Message | None = None


class Authorization(BaseModel):
    user_id: str = ""
    is_bot: bool = True


class Callback(BaseModel):
    team_id: Id
    api_app_id: str = ""
    authorizations: tuple[Authorization, ...] = ()
    event: MessageEvent


class Named(BaseModel):
    id: Id


class Action(BaseModel):
    action_ts: Timestamp
    value: str = ""


class Posted(BaseModel):
    ts: Timestamp
    thread_ts: Timestamp | None = None


class BlockActions(BaseModel):
    api_app_id: str = ""
    team: Named
    channel: Named
    user: Named
    message: Posted
    actions: tuple[Action]
