"""The step that brings a message's file into the workspace, and describes it to the model."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import TypeVar

from headrace.channels import ChannelError, Channels, PermanentError, TransientError
from headrace.channels.errors import pause_after
from headrace.events.inputs import Attachment
from headrace.events.steps import OUTAGE_KINDS, AttachmentSaved
from headrace.tools import ToolError
from headrace_agent.core.work import FetchAttachment
from headrace_agent.models import ModelError, Models
from headrace_agent.runner import Runner
from headrace_agent.threads import in_thread
from headrace_agent.tools import Workspaces, model_image, save_file

MAX_ATTEMPTS = 4
MAX_PAUSE_SECONDS = 30
MAX_NAME_CHARS = 50

_T = TypeVar("_T")


class Attachments:
    def __init__(self, channels: Channels, models: Models, workspaces: Workspaces) -> None:
        self._channels, self._models, self._workspaces = channels, models, workspaces

    async def fetch(self, runner: Runner, step: FetchAttachment) -> AttachmentSaved:
        message = next(unseen for unseen in runner.session.unseen if unseen.offset == step.cause)
        attachment = message.unfetched[step.index]
        name = re.sub(r"[^\w.-]", "_", attachment.name)[-MAX_NAME_CHARS:]
        # The same on every attempt, so a crash leaves no second copy.
        place = f"attachments/{message.time}-{step.cause}-{step.index}-{name}"
        try:
            data = await _patiently(lambda: self._download(runner.path, attachment))
            await in_thread(save_file, self._workspaces.folder(runner.session.scope), place, data)
        except (ChannelError, ToolError, OSError) as error:
            return AttachmentSaved(
                index=step.index, description=f"the file {name} could not be fetched: {error}"
            )
        description = f"attached file, saved as {place}"
        if attachment.is_voice:
            description = f"voice note, saved as {place}; {await self._transcript(data, name, attachment)}"
        image = await in_thread(model_image, data) if attachment.media_type.startswith("image/") else None
        return AttachmentSaved(index=step.index, description=description, images=(image,) if image else ())

    async def _download(self, path: str, attachment: Attachment) -> bytes:
        if not (channel := self._channels.serving(path)):
            raise PermanentError("the agent service has no token for this channel")
        return await channel.download(attachment)

    async def _transcript(self, audio: bytes, name: str, attachment: Attachment) -> str:
        try:
            text = await _patiently(lambda: self._models.transcribe(audio, name, attachment.media_type))
        except ModelError as error:
            return f"it could not be transcribed: {error.message}"
        return "no transcription model is set" if text is None else f"it says: {text}"


async def _patiently(attempt: Callable[[], Awaitable[_T]]) -> _T:
    for failures in range(1, MAX_ATTEMPTS):
        try:
            return await attempt()
        except (TransientError, ModelError) as error:
            if isinstance(error, ModelError) and error.kind not in OUTAGE_KINDS:
                raise
            if (pause := pause_after(error, failures, MAX_PAUSE_SECONDS)) > MAX_PAUSE_SECONDS:
                raise
        await asyncio.sleep(pause)
    return await attempt()
