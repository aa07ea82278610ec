"""The `ls` tool."""

import os
from itertools import islice
from typing import Annotated

from pydantic import Field

from headrace.tools import ToolContext, tool
from headrace_agent.tools.confined import locate
from headrace_agent.tools.output import page_of_lines

MAX_FOLDER_ENTRIES = 200_000


@tool(read_only=True)
def ls(context: ToolContext, path: str = ".", skip: Annotated[int, Field(ge=0)] = 0) -> str:
    """List a folder in the workspace. Folders end in / and links in @."""
    with locate(context.workspace, path) as place, place.enter() as folder:
        names = [entry.name + _mark(entry) for entry in entries_of(folder)]
    if len(names) == MAX_FOLDER_ENTRIES:
        names.insert(0, f"[Only {MAX_FOLDER_ENTRIES:,} of this folder's entries are listed.]")
    return page_of_lines(names, skip, context.max_output_chars) or "(no entries)"


def entries_of(folder: int) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted(islice(entries, MAX_FOLDER_ENTRIES), key=lambda entry: entry.name)


def _mark(entry: os.DirEntry[str]) -> str:
    return "@" if entry.is_symlink() else "/" if entry.is_dir(follow_symlinks=False) else ""
