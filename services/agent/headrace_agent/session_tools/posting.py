"""Writing to the user in mid-turn. It is a reply like any other, with the same delivery (G6)."""

import mimetypes
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import Field

from headrace.events.delivery import File, ReplyRequested
from headrace.redaction import redact
from headrace.tools import ToolContext, ToolError, tool
from headrace_agent.session_tools.caller import CALLER
from headrace_agent.threads import in_thread
from headrace_agent.tools import read_file

MAX_TEXT_CHARS = 20_000
# The file is journalled with the event.
MAX_FILE_BYTES = 10 * 2**20


@tool(read_only=True)
async def post(
    context: ToolContext, text: Annotated[str, Field(max_length=MAX_TEXT_CHARS)] = "", file: str = ""
) -> str:
    """Send the user a progress note or a workspace file now, and go on. Not for your final answer."""
    if not (text.strip() or file):
        raise ToolError("Give text, a file or both.")
    caller = CALLER.get()
    files = (await in_thread(_load, context.workspace, file),) if file else ()
    caller.append(ReplyRequested(text=redact(text.strip()), files=files))
    return "Sent."


def _load(workspace: Path, path: str) -> File:
    data, name = read_file(workspace, path, MAX_FILE_BYTES), PurePosixPath(path).name
    if not data:
        raise ToolError(f"{path} is empty, and chats refuse empty files.")
    if redact(text := data.decode(errors="replace")) != text:
        raise ToolError(f"{path} holds one of the owner's secrets, so it can't be sent.")
    return File(name=name, media_type=mimetypes.guess_type(name)[0] or "application/octet-stream", data=data)
