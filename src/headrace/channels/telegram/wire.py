"""The parts of Telegram's updates that Headrace uses."""

from pydantic import BaseModel, Field


class User(BaseModel):
    id: int
    is_bot: bool = False
    first_name: str = ""
    last_name: str = ""
    username: str = ""


class Chat(BaseModel):
    id: int
    type: str = "private"
    title: str = ""
    is_forum: bool = False


class Entity(BaseModel):
    user: User | None = None
    url: str = ""


class Media(BaseModel):
    file_id: str
    file_name: str = ""
    mime_type: str = ""
    width: int = 0
    emoji: str = ""


class Quote(BaseModel):
    text: str


class Location(BaseModel):
    latitude: float
    longitude: float


class Place(BaseModel):
    chat: Chat
    message_thread_id: int | None = None


class Message(Place):
    message_id: int = 0
    date: int | None = None
    sender: User | None = Field(None, alias="from")
    sender_chat: Chat | None = None
    is_topic_message: bool = False
    text: str = ""
    caption: str = ""
    entities: tuple[Entity, ...] = ()
    caption_entities: tuple[Entity, ...] = ()
    reply_to_message: "Message | None" = None
    quote: Quote | None = None
    forum_topic_created: dict[str, object] | None = None
    media_group_id: str = ""
    photo: tuple[Media, ...] = ()
    document: Media | None = None
    voice: Media | None = None
    audio: Media | None = None
    video: Media | None = None
    video_note: Media | None = None
    sticker: Media | None = None
    location: Location | None = None


class CallbackQuery(BaseModel):
    id: str
    sender: User = Field(alias="from")
    message: Message | None = None
    data: str = ""


class Update(BaseModel):
    update_id: int
    message: Message | None = None
    edited_message: Message | None = None
    callback_query: CallbackQuery | None = None
    stopped_message_generation: Place | None = None


UPDATE_KINDS = [name for name in Update.model_fields if name != "update_id"]
