"""Skills in the agentskills.io format: a folder with a SKILL.md, which starts with YAML front matter."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import yaml

MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 1024
MAX_FRONT_MATTER_CHARS = 8000
# The YAML parser's time grows with the square of the nesting.
MAX_BRACKETS = 64
MAX_LISTED_CHARS = 8000

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)
_NAME = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    file: str
    """Its SKILL.md, from the folder in which it was found."""


def parse_skill(text: str, file: str) -> Skill:
    """Raises a ValueError that says what to change."""
    if not (front_matter := _FRONT_MATTER.match(text[:MAX_FRONT_MATTER_CHARS])):
        raise ValueError("start it with `name` and `description` between two lines of ---")
    if front_matter[1].count("[") + front_matter[1].count("{") > MAX_BRACKETS:
        raise ValueError(f"its YAML front matter has over {MAX_BRACKETS} brackets")
    try:
        # This loader leaves every value text, so a skill may be called `no` or `2048`.
        fields = yaml.load(front_matter[1], yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        raise ValueError("its front matter is not valid YAML; quote a value that holds a colon") from None
    name, description = (
        fields.get(key) if isinstance(fields, dict) else "" for key in ("name", "description")
    )
    if not (isinstance(name, str) and len(name) <= MAX_NAME_CHARS and _NAME.fullmatch(name)):
        raise ValueError(f"`name` needs 1 to {MAX_NAME_CHARS} lower-case letters, digits and single hyphens")
    if name != file.split("/")[-2].lower():
        raise ValueError("`name` must be the name of its folder")
    if not (isinstance(description, str) and 0 < len(description.strip()) <= MAX_DESCRIPTION_CHARS):
        raise ValueError(f"`description` needs 1 to {MAX_DESCRIPTION_CHARS} characters")
    # A YAML escape can spell half of a surrogate pair, which no event could hold.
    return Skill(name, " ".join(description.split()).encode(errors="replace").decode(), file)


def listing(skills: Iterable[tuple[str, str]]) -> str:
    """One line for each label and description. Once the room is used up, labels stand alone."""
    lines, chars = [], 0
    for label, description in skills:
        chars += len(description)
        lines.append(f"- {label}: {description}" if chars <= MAX_LISTED_CHARS else f"- {label}")
    return "\n".join(lines)
