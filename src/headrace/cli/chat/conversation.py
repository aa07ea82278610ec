"""What a session's events and tokens put on the screen. Every outside text passes through `plain`."""

from typing import Any

from markdown_it import MarkdownIt
from rich.console import RenderableType
from rich.markdown import Markdown
from rich.padding import Padding
from rich.text import Text

from headrace.cli.display import plain
from headrace.legible import legible

MAX_DETAIL_CHARS = 300
MAX_DRAFT_CHARS = 20_000

# rich's own parser takes HTML as markup, and then shows none of it.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_ANSWERS = {"y": "approve", "yes": "approve", "n": "deny", "no": "deny"}


class Conversation:
    def __init__(self) -> None:
        self.draft = ""
        """The end of the answer that is streaming."""
        self.is_working = False
        self.approvals: list[str] = []
        """The ids that wait for a decision, oldest first."""
        self._calls: dict[int, str] = {}
        self._draft_after = 0

    @property
    def activity(self) -> str:
        if self._calls:
            return "Running " + ", ".join(self._calls.values())
        return "Thinking" if self.is_working else ""

    def meaning_of(self, typed: str) -> str:
        """While a call waits for permission, `y` and `n` decide on it."""
        if self.approvals and (command := _ANSWERS.get(typed.strip().lower())):
            return f"/{command} {self.approvals.pop(0)}"
        return typed

    def take(self, event: dict[str, Any]) -> list[RenderableType]:
        """Returns what to print for good."""
        if "offset" in event:
            return self._event(event["type"], event["payload"])
        if event["after"] != self._draft_after:
            self.draft, self._draft_after = "", event["after"]
        self.draft = (self.draft + plain(event["text"]))[-MAX_DRAFT_CHARS:]
        return []

    def _event(self, kind: str, payload: Any) -> list[RenderableType]:
        match kind:
            case "message.received":
                self.is_working = True
                return [_said(payload["text"])]
            case "command.received":
                return [_said(f"/{payload['name']} {payload['argument']}")]
            case "agent.triggered" | "schedule.fired":
                self.is_working = True
                return [_note(f"· woken by {kind}")]
            case "model.answered":
                return self._answered(payload["text"], payload["tool_calls"])
            case "model.failed":
                self.draft = ""
                return [_note(f"! {payload['model']}: {payload['message']}", "yellow")]
            case "tool.failed":
                return [_note(f"  ! {payload['name']} will be retried: {payload['message']}", "yellow")]
            case "tool.finished":
                self._calls.pop(payload["index"], None)
                mark, style = ("✓", "dim") if payload["outcome"] == "ok" else ("✗", "red")
                seconds = payload["duration_ms"] / 1000
                return [_note(f"  {mark} {payload['name']} ({seconds:.1f} s) {payload['output']}", style)]
            case "approval.requested":
                self.approvals.append(payload["approval_id"])
                # Whole and unformatted: this is what the user agrees to.
                call = Text(legible(f"{payload['name']} {payload['arguments']}"), overflow="fold")
                return [Text("? May I run this?", "bold yellow"), Padding.indent(call, 2)]
            case "approval.decided":
                self.approvals = [waiting for waiting in self.approvals if waiting != payload["approval_id"]]
            case "task.finished" | "task.stopped":
                self._drop_approvals(payload.get("child", payload["to"]).rpartition("/")[2])
            case "reply.requested":
                commands = (choice["command"].split() for choice in payload["choices"])
                self.approvals += [words[-1] for words in commands if words[:1] == ["/approve"]]
                return [_answer(payload["text"]), *(_note(f"· file {f['name']}") for f in payload["files"])]
            case "turn.completed" | "turn.failed" | "turn.cancelled":
                self.is_working, self.draft, self._calls = False, "", {}
                self._drop_approvals("")
                return [_answer(payload["text"], "red" if kind == "turn.failed" else "none")]
            case "command.answered" | "question.asked" | "session.paused":
                return [_answer(payload["text"])]
            case "context.compacted":
                return [_note("· summarised the conversation to make room")]
            case "session.erased":
                self.is_working, self.draft, self._calls, self.approvals = False, "", {}, []
                return [_note("· the session was erased")]
        return []

    def _drop_approvals(self, child: str) -> None:
        """A sub-agent's ids start with its name, and the session's own with none."""
        self.approvals = [waiting for waiting in self.approvals if waiting.rpartition("-")[0] != child]

    def _answered(self, text: str, calls: list[dict[str, str]]) -> list[RenderableType]:
        self._drop_approvals("")
        self.is_working, self.draft = True, ""
        self._calls = {index: _one_line(call["name"]) for index, call in enumerate(calls)}
        if not calls:
            return []  # the turn's ending repeats the text
        lines = [_note(f"  → {call['name']} {call['arguments']}", "cyan") for call in calls]
        return [_markdown(text), *lines] if text.strip() else [*lines]


def _said(text: str) -> Text:
    return Text("> " + plain(text).strip().replace("\n", "\n  "), "bold")


def _one_line(text: str) -> str:
    return " ".join(plain(text[:MAX_DETAIL_CHARS]).split())


def _note(text: str, style: str = "dim") -> Text:
    indent = " " * (len(text) - len(text.lstrip(" ")))
    return Text(indent + _one_line(text), style, no_wrap=True, overflow="ellipsis")


def _answer(text: str, style: str = "none") -> RenderableType:
    return Padding(_markdown(text, style), (0, 0, 1, 0))


def _markdown(text: str, style: str = "none") -> Markdown:
    # Without hyperlinks, an address is shown beside its label instead of hidden behind it.
    markdown = Markdown("", style=style, hyperlinks=False)
    markdown.parsed = _PARSER.parse(plain(text))
    for block in markdown.parsed:
        for token in block.children or ():
            token.content = plain(token.content)  # an entity may have spelt a control character
            if token.type == "softbreak":
                token.type = "hardbreak"
    return markdown
