"""The prompt stays live at the bottom, under the answer that is streaming, so typing can steer a turn."""

import asyncio
import threading
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from prompt_toolkit import PromptSession
from prompt_toolkit.application import in_terminal
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from rich.console import Console, Group, RenderableType
from rich.text import Text

from headrace.cli.api import RECONNECT_PAUSE_SECONDS, Api, stream_route
from headrace.cli.chat.conversation import Conversation
from headrace.cli.display import plain
from headrace.errors import HeadraceError, Unavailable
from headrace.events.inputs import COMMANDS
from headrace.settings import Settings, load

EVENTS_SHOWN_AT_START = 60
MAX_HISTORY_BYTES = 2**20
REDRAW_SECONDS = 0.1
MIN_REDRAW_SECONDS = 0.03
SEND_ON_LEAVING_SECONDS = 3

_LEAVING = ("/exit", "/quit")
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_KEYS = "Enter sends, Alt-Enter adds a line, Ctrl-C stops the agent, Ctrl-D leaves, /help lists commands."

Arrival = dict[str, Any] | HeadraceError | None
"""An event or token, a refusal, or None when the connection is made or lost."""


class Terminal:
    def __init__(self, api: Api, path: str) -> None:
        self._api, self._path = api, path
        self._conversation = Conversation()
        self._console = Console(highlight=False)
        self._arrivals: asyncio.Queue[Arrival] = asyncio.Queue()
        self._outbox: SimpleQueue[str] = SimpleQueue()
        self._unsent: list[str] = []
        self._is_connected = True
        self._prompt: PromptSession[str] = PromptSession(
            self._live_area,
            multiline=True,
            prompt_continuation="  ",
            history=_history(load(Settings).folder() / "chat-history"),
            key_bindings=self._bindings(),
            completer=WordCompleter([*(f"/{name}" for name in COMMANDS), *_LEAVING], sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            erase_when_done=True,
        )
        self._prompt.app.min_redraw_interval = MIN_REDRAW_SECONDS

    async def run(self) -> None:
        self._loop = asyncio.get_running_loop()
        length = self._api.last_offset(self._path)
        self._console.print(Text.assemble((self._path, "bold"), "  ", (_KEYS, "dim"), "\n"))
        self._in_background(lambda: self._listen(max(0, length - EVENTS_SHOWN_AT_START)))
        self._in_background(self._send_all)

        def start_showing() -> None:
            self._prompt.app.create_background_task(self._show_arrivals())

        try:
            await self._prompt.prompt_async(pre_run=start_showing)
        except EOFError:
            await self._leave()

    async def _leave(self) -> None:
        deadline = time.monotonic() + SEND_ON_LEAVING_SECONDS
        while self._unsent and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(REDRAW_SECONDS)
        for text in list(self._unsent):
            print(f"Not sent: {plain(text)}")
        if self._conversation.is_working:
            print(f"The agent carries on. To come back: headrace chat {self._path}")

    def _bindings(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("enter")
        def submit(event: KeyPressEvent) -> None:
            buffer = event.current_buffer
            if buffer.text.strip().lower() in _LEAVING:
                event.app.exit(exception=EOFError())
            elif buffer.text.strip():
                self._say(self._conversation.meaning_of(buffer.text))
                buffer.reset(append_to_history=True)

        @keys.add("escape", "enter")
        @keys.add("c-j")
        def add_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        @keys.add("c-c")
        def interrupt(event: KeyPressEvent) -> None:
            if event.current_buffer.text:
                event.current_buffer.reset()
            elif self._conversation.is_working:
                self._say("/stop")
            else:
                event.app.exit(exception=EOFError())

        return keys

    def _live_area(self) -> StyleAndTextTuples:
        conversation, (width, height) = self._conversation, self._console.size
        lines: StyleAndTextTuples = []
        if conversation.draft:
            rows = max(1, height // 2)
            wrapped = Text(conversation.draft[-rows * width :]).wrap(self._console, max(1, width - 1))
            lines += [("", f"{line.plain}\n") for line in wrapped[-rows:]]
        spinner = _SPINNER[int(time.monotonic() / REDRAW_SECONDS) % len(_SPINNER)]
        if not self._is_connected:
            lines.append(("ansiyellow", f"{spinner} Reconnecting; what you type is sent afterwards\n"))
        elif conversation.approvals:
            lines.append(("ansiyellow bold", "Type y to allow it or n to refuse\n"))
        elif activity := conversation.activity or ("Sending" if self._unsent else ""):
            lines.append(("ansibrightblack", f"{spinner} {activity}; type to steer\n"))
        return [*lines, ("bold", "> ")]

    async def _show_arrivals(self) -> None:
        while True:
            is_spinning = self._conversation.is_working or self._unsent or not self._is_connected
            try:
                async with asyncio.timeout(REDRAW_SECONDS if is_spinning else None):
                    lines = self._take(await self._arrivals.get())
            except TimeoutError:
                lines = []
            while not self._arrivals.empty():
                lines += self._take(self._arrivals.get_nowait())
            if lines:
                async with in_terminal():
                    for line in lines:
                        # Printed alone, a Text would take the console's wrapping instead of its own.
                        self._console.print(Group(line))
            self._prompt.app.invalidate()

    def _take(self, arrival: Arrival) -> list[RenderableType]:
        if isinstance(arrival, HeadraceError):
            return [Text(plain(f"! {arrival}"), "red")]
        if arrival is None:
            self._conversation.draft = ""  # a new connection starts with the whole draft
            return []
        return self._conversation.take(arrival)

    def _say(self, text: str) -> None:
        self._unsent.append(text)
        self._outbox.put(text)

    def _in_background(self, job: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                job()
            except Exception as error:
                if not self._loop.is_closed():
                    self._loop.call_soon_threadsafe(partial(self._prompt.app.exit, exception=error))

        threading.Thread(target=guarded, daemon=True).start()

    def _arrive(self, arrival: Arrival) -> None:
        self._loop.call_soon_threadsafe(self._arrivals.put_nowait, arrival)

    def _listen(self, after: int) -> None:
        def note_connection(is_connected: bool) -> None:
            self._is_connected = is_connected
            self._arrive(None)

        for event in self._api.live(self._path, after, note_connection):
            self._arrive(event)

    def _send_all(self) -> None:
        while text := self._outbox.get():
            # The key makes it safe to send again after a connection broke.
            body = {
                "type": "message.received",
                "payload": {"text": text},
                "idempotency_key": uuid.uuid4().hex,
            }
            while True:
                try:
                    self._api.call("POST", stream_route(self._path), body=body)
                except Unavailable:
                    time.sleep(RECONNECT_PAUSE_SECONDS)
                    continue
                except HeadraceError as error:
                    self._arrive(HeadraceError(f"Not sent: {error}"))
                break
            del self._unsent[0]


def _history(file: Path) -> FileHistory:
    file.touch(mode=0o600)
    if file.stat().st_size > MAX_HISTORY_BYTES:
        # Entries are parted by blank lines.
        file.write_bytes(file.read_bytes()[-MAX_HISTORY_BYTES // 2 :].partition(b"\n\n")[2])
    return FileHistory(file)
