"""Markdown as a tree of elements. The page builds it node by node, so it never parses any HTML."""

from typing import Any

from markdown_it.tree import SyntaxTreeNode

from headrace.channels.markdown import LINKABLE, syntax_tree

MAX_MARKDOWN_CHARS = 100_000

Node = str | dict[str, Any]
"""Text, or `tag` with `children` and perhaps `href`, `start` or `align`."""


def markup(source: str) -> list[Node]:
    tree = syntax_tree(source) if len(source) <= MAX_MARKDOWN_CHARS else None
    return _children(tree) if tree else [{"tag": "p", "children": [source]}]


def _children(parent: SyntaxTreeNode) -> list[Node]:
    return [node for child in parent.children for node in _nodes(child)]


def _nodes(node: SyntaxTreeNode) -> list[Node]:
    match node.type:
        case "text" | "text_special":
            return [node.content] if node.content else []
        case "softbreak" | "hardbreak":
            return ["\n"]
        case "code_inline":
            return [{"tag": "code", "children": [node.content]}]
        case "fence" | "code_block":
            return [{"tag": "pre", "children": [node.content.removesuffix("\n")]}]
        case "link" | "image":
            # Loading an image would tell its host whatever the model had put in its address.
            target = str(node.attrs.get("href") or node.attrs.get("src") or "")
            label = _children(node) or [target]
            return [{"tag": "a", "href": target, "children": label}] if LINKABLE.fullmatch(target) else label
    if node.type == "inline" or node.hidden:
        return _children(node)
    element: dict[str, Any] = {"tag": node.tag, "children": _children(node)}
    if "start" in node.attrs:
        element["start"] = node.attrs["start"]
    if style := node.attrs.get("style"):
        element["align"] = str(style).removeprefix("text-align:")
    return [element]
