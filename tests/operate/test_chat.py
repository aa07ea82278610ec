"""`headrace chat` on a pseudo-terminal, read through a terminal emulator."""

import asyncio
from contextlib import closing, suppress

import pexpect
import pyte

from headrace.cli.chat.conversation import Conversation
from tests.fakes.model import Call, Reply, in_order
from tests.support.deployment import HEADRACE, until

ENTER, ALT_ENTER, UP, CTRL_C, CTRL_D = "\r", "\x1b\r", "\x1b[A", "\x03", "\x04"
ROWS, COLUMNS = 80, 100


class Chat:
    def __init__(self, headrace):
        env = headrace.env | {"TERM": "xterm", "LANG": "C.UTF-8"}
        self.child = pexpect.spawn(
            HEADRACE, ["chat"], env=env, cwd=headrace.folder, dimensions=(ROWS, COLUMNS)
        )
        self.type = self.child.send
        self.raw = b""
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._screen.write_process_input = self.child.send
        self._stream = pyte.ByteStream(self._screen)

    @property
    def screen(self):
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            while data := self.child.read_nonblocking(65536, timeout=0):
                self.raw += data
                self._stream.feed(data)
        return "\n".join(line.rstrip() for line in self._screen.display).rstrip()

    async def shows(self, text):
        await until(lambda: text in self.screen, f"{text!r} on the screen")

    async def is_idle(self):
        await until(lambda: self.screen.endswith("\n\n>"), "an idle prompt")

    async def exit_status(self):
        await until(lambda: self.screen and not self.child.isalive())
        return self.child.exitstatus

    def close(self):
        print(self.screen)
        self.child.close(force=True)


async def test_streaming_steering_tools_approvals_and_stopping(headrace, model):
    headrace.configure('[tools.policy]\nwrite = "ask"')
    hostile = "**Done** <b>html</b> \x1b]0;title\x07 &#13;&#27;[2J [red]"
    model.script = in_order(
        Reply("A first draft that never ends", hold=asyncio.Event()),
        Reply("Saving.", [Call("write", {"path": "yes.txt", "content": "1"})]),
        Reply(calls=[Call("write", {"path": "no.txt", "content": "2"})]),
        Reply(hostile),
        Reply("Another endless one", hold=asyncio.Event()),
    )
    await headrace.up()
    with closing(Chat(headrace)) as chat:
        await chat.is_idle()
        chat.type(f"line one{ALT_ENTER}line two{ENTER}")
        await chat.shows("A first draft")
        assert model.requests[0].last_user_text.endswith("line one\nline two")

        chat.type(f"change of plan{ENTER}")
        await chat.shows('May I run this?\n  write {"path": "yes.txt"')
        await chat.shows("Type y")
        chat.type(f"y{ENTER}")
        await chat.shows("✓ write")
        await chat.shows('May I run this?\n  write {"path": "no.txt"')
        chat.type(f" N{ENTER}")
        await chat.shows("✗ write")
        await chat.shows("\nDone <b>html</b>")
        await chat.is_idle()
        assert "A first draft" not in chat.screen
        assert "[2J [red]" in chat.screen
        assert b"\x1b]0;title" not in chat.raw
        assert [file.name for file in headrace.workspace.glob("*.txt")] == ["yes.txt"]

        chat.type(f"go on{ENTER}")
        await chat.shows("Another endless")
        chat.type(CTRL_C)
        await chat.shows("Stopped.")
        chat.type(CTRL_D)
        assert await chat.exit_status() == 0


async def test_it_has_history_and_outlasts_a_restart(headrace):
    server = await headrace.up()
    with closing(Chat(headrace)) as chat:
        await chat.is_idle()
        chat.type(f"remember me{ENTER}")
        await chat.shows("You said: remember me")
    assert (headrace.home / "chat-history").stat().st_mode & 0o077 == 0

    with closing(Chat(headrace)) as chat:
        await chat.shows("> remember me\nYou said: remember me")
        await server.stop()
        await chat.shows("Reconnecting")
        chat.type(f"{UP} again{ENTER}")
        await headrace.up()
        await chat.shows("You said: remember me again")
        assert chat.screen.count("> remember me") == 2


async def test_it_says_what_is_missing(headrace):
    assert "chat needs a terminal" in (await headrace.cli("chat")).stderr
    with closing(Chat(headrace)) as chat:
        assert await chat.exit_status() == 1
        assert "can't reach Headrace" in chat.screen


def test_a_call_that_waits_for_permission_hides_no_character():
    request = {"approval_id": "1", "name": "bash", "arguments": '{"command": "ls \u202e\u200b"}'}

    _, call = Conversation().take({"offset": 1, "type": "approval.requested", "payload": request})

    assert call.renderable.plain == 'bash {"command": "ls \\u202e\\u200b"}'
