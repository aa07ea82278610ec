"""The part of an agent's prompt that all of its sessions share, from the files beside `headrace.toml`."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from headrace.errors import HeadraceError
from headrace.tools import ToolContext, ToolError, tool
from headrace_agent.identity.agents import Agents
from headrace_agent.identity.folders import IDENTITY, SKILL_FOLDERS, SOUL, USER, Contents, Folders
from headrace_agent.identity.skills import listing
from headrace_agent.session_tools.caller import CALLER
from headrace_agent.tools import Tool, ToolResult, Workspaces, function_tool
from headrace_agent.tools.reading import read

READ_SKILL = "read_skill"
MAX_PROMPT_FILE_CHARS = 200_000

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Persona:
    system: str
    skill_list: str = ""
    skill_files: Mapping[str, Path] = field(default_factory=dict)
    about_owner: str = ""
    """USER.md, which is for the owner's scope alone."""


class Personas:
    def __init__(self, agents: Agents, workspaces: Workspaces) -> None:
        self._agents = agents
        self._reader = Folders(is_confined=False)
        shared = agents.file.parent
        self._folders: dict[str, list[Path]] = {}
        self._prompt_files: dict[str, tuple[Path, int, str]] = {}
        self._sources: dict[str, tuple[str, list[Contents]]] = {}
        self._personas: dict[str, Persona] = {}
        for name, section in agents.sections.items():
            own = [shared / section.folder.expanduser()] if section.folder else []
            self._folders[name] = [shared, *own]
            if own and not own[0].is_dir():
                raise HeadraceError(f"{agents.file}: agents.{name}.folder: {own[0]} is not a folder")
            for folder in self._folders[name]:
                for skills in SKILL_FOLDERS:
                    workspaces.keep_out(folder / skills, f"the shared files of agent {name}")
            if section.prompt_file:
                file = shared / section.prompt_file.expanduser()
                workspaces.keep_out(file, f"the prompt of agent {name}")
                try:
                    self._prompt_files[name] = _read_prompt(file)
                except (OSError, ValueError) as error:
                    raise HeadraceError(f"{agents.file}: agents.{name}.prompt_file: {error}") from None

    def __getitem__(self, name: str) -> Persona:
        """As last read. It is replaced, never changed."""
        return self._personas[name]

    async def refresh(self, name: str) -> None:
        folders, prompt = self._folders[name], self._prompt(name)
        found = [await self._reader.contents(folder) for folder in folders]
        if (prompt, found) != self._sources.get(name):
            self._sources[name] = prompt, found
            self._personas[name] = _compose(prompt, dict(zip(folders, found, strict=True)))

    def tool(self) -> Tool:
        @tool(read_only=True)
        async def read_skill(
            context: ToolContext, name: str, file: str = "", offset: Annotated[int, Field(ge=0)] = 1
        ) -> str | ToolResult:
            """Read a shared skill's instructions, or another `file` of its folder, from line `offset`."""
            files = self[self._agents.name_for(CALLER.get().runner.session.agent_path)].skill_files
            if not (skill := files.get(name.strip().lower())):
                raise ToolError(f"There is no shared skill {name!r}. There are: {', '.join(files)}.")
            # The owner may have linked the folder or its SKILL.md here. The model's own path stays inside.
            real = skill.resolve()
            folder, path = (skill.parent.resolve(), file) if file else (real.parent, real.name)
            return await read(replace(context, workspace=folder), path, offset)

        return function_tool(read_skill)

    def _prompt(self, name: str) -> str:
        if name not in self._prompt_files:
            return self._agents.sections[name].prompt
        file, changed_ns, text = self._prompt_files[name]
        with suppress(OSError):  # an editor may be replacing it
            if (now_ns := file.stat().st_ctime_ns) != changed_ns:
                self._prompt_files[name] = file, now_ns, text
                try:
                    self._prompt_files[name] = _read_prompt(file)
                except ValueError as error:
                    logger.warning("keeping the earlier prompt of agent %s: %s", name, error)
        return self._prompt_files[name][2]


def _read_prompt(file: Path) -> tuple[Path, int, str]:
    changed_ns = file.stat().st_ctime_ns
    with file.open(encoding="utf-8-sig") as stream:
        text = stream.read(MAX_PROMPT_FILE_CHARS + 1)
    if len(text) > MAX_PROMPT_FILE_CHARS:
        raise ValueError(f"{file} is over {MAX_PROMPT_FILE_CHARS:,} characters")
    return file, changed_ns, text.strip()


def _compose(prompt: str, found: dict[Path, Contents]) -> Persona:
    """A later folder's file or skill replaces an earlier one's of the same name."""
    documents = {name: text for contents in found.values() for name, text in contents.documents.items()}
    skills = {
        name: (skill.description, folder / skill.file)
        for folder, contents in found.items()
        for name, skill in contents.skills.items()
    }
    parts = [prompt, *(f"# {name}\n\n{documents[name]}" for name in (IDENTITY, SOUL) if name in documents)]
    skill_list = (
        f"# Shared skills\n\nWhen one fits the task, read it with `{READ_SKILL}` first, and follow it.\n\n"
        + listing((name, description) for name, (description, _) in sorted(skills.items()))
    )
    return Persona(
        system="\n\n".join(filter(None, parts)),
        skill_list=skill_list if skills else "",
        skill_files={name: file for name, (_, file) in skills.items()},
        about_owner=documents.get(USER, ""),
    )
