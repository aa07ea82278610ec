"""Finding and reading a folder's identity files and skills.

Each turn only compares the files' times and sizes with those of the last reading, so edits need no restart
and a folder without such files costs a few system calls.
"""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from cachetools import LRUCache

from headrace.redaction import redact
from headrace.tools import ToolError
from headrace_agent.core.sizes import clip
from headrace_agent.identity.skills import Skill, parse_skill
from headrace_agent.threads import in_thread
from headrace_agent.tools.confined import locate, read_file

SOUL, IDENTITY, USER, HEARTBEAT = "SOUL.md", "IDENTITY.md", "USER.md", "HEARTBEAT.md"
SKILL_FOLDERS = ("skills", ".agents/skills")
MAX_FILE_BYTES = 2**20
MAX_DOCUMENT_CHARS = 12_000
MAX_SKILLS_PER_FOLDER = 100
MAX_CACHED_FOLDERS = 1000

logger = logging.getLogger(__name__)

Stamp = tuple[str, int, int, int]


def _spellings(name: str) -> tuple[str, ...]:
    return name, name.lower(), name.capitalize()


_SPELLINGS = {name: _spellings(name) for name in (SOUL, IDENTITY, USER, HEARTBEAT)}
_SKILL_FILES = _spellings("SKILL.md")
_WATCHED = tuple(spelling for name in (SOUL, IDENTITY, USER) for spelling in _SPELLINGS[name])


@dataclass(frozen=True, eq=False)
class Contents:
    documents: Mapping[str, str] = field(default_factory=dict)
    skills: Mapping[str, Skill] = field(default_factory=dict)
    problems: tuple[str, ...] = ()


NOTHING = Contents()


class Folders:
    """With `is_confined`, an agent can write to the folders, so no link may lead out of one (G10)."""

    def __init__(self, *, is_confined: bool) -> None:
        self._is_confined = is_confined
        self._cache: LRUCache[Path, tuple[list[Stamp], Contents]] = LRUCache(MAX_CACHED_FOLDERS)

    async def contents(self, folder: Path) -> Contents:
        """The same object for as long as nothing has changed."""
        if not (stamps := _stamps(str(folder))):
            return NOTHING
        known_stamps, contents = self._cache.get(folder, ([], NOTHING))
        if stamps != known_stamps:
            contents = await in_thread(self._read_all, folder)
            self._cache[folder] = stamps, contents
            for problem in contents.problems:
                logger.warning("in %s, skipped %r", folder, problem)
        return contents

    def document(self, folder: Path, name: str) -> str:
        """Empty if it is missing. Raises a ValueError that names the file. This blocks."""
        for spelling in _SPELLINGS[name]:
            if os.path.lexists(folder / spelling):
                return clip(self._text(folder, spelling).strip(), MAX_DOCUMENT_CHARS)
        return ""

    def _read_all(self, folder: Path) -> Contents:
        documents, problems = {}, []
        skills: dict[str, Skill] = {}
        for name in (SOUL, IDENTITY, USER):
            try:
                documents[name] = self.document(folder, name)
            except ValueError as error:
                problems.append(str(error))
        for file in self._skill_files(folder, problems):
            try:
                text = self._text(folder, file)
            except ValueError as error:
                problems.append(str(error))
                continue
            try:
                skill = parse_skill(text, file)
                skills.setdefault(skill.name, skill)
            except ValueError as error:
                problems.append(f"{file}: {error}")
        printable = tuple(problem.encode(errors="replace").decode() for problem in problems)
        return Contents({name: text for name, text in documents.items() if text}, skills, printable)

    def _skill_files(self, folder: Path, problems: list[str]) -> Iterator[str]:
        for parent in SKILL_FOLDERS:
            names = []
            with suppress(OSError, ToolError):
                names = sorted(self._names(folder, parent))
            if len(names) > MAX_SKILLS_PER_FOLDER:
                problems.append(f"{parent}: all but {MAX_SKILLS_PER_FOLDER} of its entries")
            for name in names[:MAX_SKILLS_PER_FOLDER]:
                if file := _first_existing(str(folder), f"{parent}/{name}"):
                    yield file

    def _names(self, folder: Path, parent: str) -> list[str]:
        if not self._is_confined:
            return _entries(str(folder / parent))
        with locate(folder, parent) as place, place.enter() as descriptor:
            return _entries(descriptor)

    def _text(self, folder: Path, file: str) -> str:
        try:
            if self._is_confined:
                data = read_file(folder, file, MAX_FILE_BYTES)
            elif (real := Path(os.path.realpath(folder / file))).exists():
                data = read_file(real.parent, real.name, MAX_FILE_BYTES)
            else:
                raise ToolError("It is a broken link")
            return redact(data.decode("utf-8-sig").replace("\r\n", "\n"))
        except (ToolError, OSError) as error:
            raise ValueError(f"{file}: {str(error).rpartition(': ')[2]}") from None
        except UnicodeDecodeError:
            raise ValueError(f"{file}: save it as UTF-8") from None


def _entries(folder: str | int) -> list[str]:
    with os.scandir(folder) as entries:
        return [entry.name for entry in islice(entries, MAX_SKILLS_PER_FOLDER + 1)]


def _first_existing(folder: str, skill: str) -> str | None:
    files = (f"{skill}/{name}" for name in _SKILL_FILES)
    return next(
        (file for file in files if os.access(f"{folder}/{file}", os.F_OK, follow_symlinks=False)), None
    )


def _stamps(folder: str) -> list[Stamp]:
    # `access` reports a missing file without the cost of an exception.
    files = [name for name in _WATCHED if os.access(f"{folder}/{name}", os.F_OK)]
    for parent in SKILL_FOLDERS:
        if os.access(f"{folder}/{parent}", os.F_OK):
            with suppress(OSError):
                names = _entries(f"{folder}/{parent}")
                files += filter(None, (_first_existing(folder, f"{parent}/{name}") for name in names))
    stamps = []
    for file in files:
        with suppress(OSError):
            status = os.stat(f"{folder}/{file}")  # noqa: PTH116
            stamps.append((file, status.st_ino, status.st_ctime_ns, status.st_size))
    return stamps
