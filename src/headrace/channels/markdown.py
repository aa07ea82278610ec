"""Markdown as styled runs. What a chat can't show (headings, lists, tables) becomes text that it can."""

import re
from collections.abc import Iterable
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from rich.cells import cell_len

from headrace.channels.styled import Run, Style, readable, text_of

MAX_NESTING = 40
MAX_LINK_CHARS = 600
# Wider cells are not padded to, so that one long cell can't multiply a table's size.
MAX_COLUMN_CELLS = 40
RULE = "───"

# Other targets can mention people: `!channel` in Slack, `tg://user` in Telegram.
LINKABLE = re.compile(r"(https?://|mailto:)[^\s<>|\"]+", re.IGNORECASE)
_LANGUAGE = re.compile(r"[\w+#.-]{0,32}", re.ASCII)
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_EMPHASES = {"strong": Style("bold"), "em": Style("italic"), "s": Style("strike"), "heading": Style("bold")}

Styles = tuple[Style, ...]

# With references on, a definition that nothing uses would vanish.
_parser = (
    MarkdownIt("commonmark", {"html": False, "maxNesting": MAX_NESTING})
    .enable(["table", "strikethrough"])
    .disable("reference")
)


def syntax_tree(source: str) -> SyntaxTreeNode | None:
    """None if it is nested too deeply."""
    tokens = _parser.parse(source)
    # The parser drops blocks that are nested deeper, and sets no limit on emphasis.
    if any(token.level >= MAX_NESTING - 1 for top in tokens for token in (top, *(top.children or ()))):
        return None
    return SyntaxTreeNode(tokens)


def parse(source: str) -> list[Run]:
    if not (tree := syntax_tree(source)):
        return [Run(source)]
    writer = _Writer(re.split(r"\r\n?|\n", source))
    writer.blocks(tree.children, (), "", "\n\n")
    runs = [Run(text_of(alike), styles) for styles, alike in groupby(writer.runs, lambda run: run.styles)]
    return runs if text_of(runs).strip() else [Run(source)]


class _Writer:
    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self.runs: list[Run] = []

    def blocks(self, nodes: Iterable[SyntaxTreeNode], styles: Styles, indent: str, gap: str) -> None:
        for index, node in enumerate(nodes):
            if index:
                self._add(gap if node.type in ("fence", "code_block", "table") else gap + indent, styles)
            self._block(node, styles, indent)

    def _block(self, node: SyntaxTreeNode, styles: Styles, indent: str) -> None:
        match node.type:
            case "bullet_list" | "ordered_list":
                self.blocks(node.children, styles, indent, "\n")
            case "list_item":
                self._add(f"{node.info}{node.markup} " if node.info else "• ", styles)
                self.blocks(node.children, styles, indent + "   ", "\n")
            case "blockquote":
                self.blocks(node.children, _with(styles, Style("quote")), indent, "\n\n")
            case "fence" | "code_block":
                language, code = node.info.strip(), node.content.removesuffix("\n")
                if not _LANGUAGE.fullmatch(language) or not code.strip():
                    language, code = "", f"{language}\n{code}".rstrip()
                self._add(code, (*styles, Style("block", language)))
            case "table":
                self._add(self._table(node), (*styles, Style("block")))
            case "hr":
                self._add(RULE, styles)
            case _:
                self._inline(node, styles)

    def _inline(self, node: SyntaxTreeNode, styles: Styles) -> None:
        match node.type:
            case "softbreak" | "hardbreak":
                self._add("\n", styles)
            case "code_inline":
                self._add(node.content, (*styles, Style("code")))
            case "link" | "image":
                self._link(node, styles)
            case _ if node.children:
                inner = _with(styles, _EMPHASES[node.type]) if node.type in _EMPHASES else styles
                for child in node.children:
                    self._inline(child, inner)
            case "text" | "text_special":
                self._add(node.content, styles)

    def _link(self, node: SyntaxTreeNode, styles: Styles) -> None:
        target = str(node.attrs.get("href") or node.attrs.get("src") or "")
        is_nested = any(style.kind == "link" for style in styles)
        is_linkable = not is_nested and len(target) <= MAX_LINK_CHARS and LINKABLE.fullmatch(target)
        inner = (*styles, Style("link", target)) if is_linkable else styles
        first = len(self.runs)
        for child in node.children:
            self._inline(child, inner)
        label = text_of(self.runs[first:]).strip()
        if not label:
            self._add(target, inner)
        elif target and not is_linkable and node.markup != "autolink":
            self._add(f" ({_parser.normalizeLinkText(target)})", styles)
        if title := node.attrs.get("title"):
            self._add(f" ({title})", styles)

    def _table(self, node: SyntaxTreeNode) -> str:
        rows = [
            [self._cell(cell) for cell in row.children] for half in node.children for row in half.children
        ]
        source = self._lines[slice(*node.map or (0, 0))]
        # The parser drops the cells that a row has beyond the header's.
        if any(_cell_count(line) > len(rows[0]) for line in source):
            return "\n".join(source)
        widths = [min(max(map(cell_len, column)), MAX_COLUMN_CELLS) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        return "\n".join(" | ".join(map(_padded, row, widths)).rstrip() for row in rows)

    def _cell(self, node: SyntaxTreeNode) -> str:
        writer = _Writer(self._lines)
        writer._inline(node, ())
        return readable(writer.runs)

    def _add(self, text: str, styles: Styles) -> None:
        if text:
            self.runs.append(Run(text, styles))


def _with(styles: Styles, style: Style) -> Styles:
    return styles if style in styles else (*styles, style)


def _cell_count(line: str) -> int:
    cells = _CELL_BORDER.split(line.strip())
    return len(cells) - (not cells[0].strip("> ")) - (not cells[-1])


def _padded(cell: str, width: int) -> str:
    return cell + " " * (width - cell_len(cell))
