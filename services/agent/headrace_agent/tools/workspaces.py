"""Which folder a user's or a group's tools work in."""

import hashlib
import re
import sys
from functools import lru_cache
from pathlib import Path

import headrace
from headrace.errors import HeadraceError
from headrace.settings import Environment, Folder, Settings, load

MAX_CACHED_FOLDERS = 10_000
MAX_LABEL_CHARS = 40
DIGEST_CHARS = 32


class WorkspaceSettings(Environment):
    workspace: Folder | None = None


class Workspaces:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._private = lru_cache(MAX_CACHED_FOLDERS)(self._make_private)
        self.shared = load(WorkspaceSettings).workspace
        if self.shared is None:
            return
        # Hiding these would not do: by creating a `.env` or `headrace.toml`, the agent could set its own
        # rules for the next start.
        self.keep_out(settings.home, "the data folder")
        self.keep_out(Path(".env"), "the place where .env is read")
        self.keep_out(settings.config or Path("headrace.toml"), "the configuration")
        self.keep_out(Path(sys.prefix), "Headrace's Python")
        self.keep_out(Path(headrace.__file__).parent, "Headrace's code")
        try:
            self.shared.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise HeadraceError(f"HEADRACE_WORKSPACE: can't use {self.shared}: {error.strerror}") from None

    def folder(self, scope: str) -> Path:
        return self.shared or self._private(scope)

    def keep_out(self, path: Path, what: str) -> None:
        """Refuse to start if the agent could read or replace `path`."""
        if self.shared is None:
            return
        path = path.expanduser().absolute()
        # Each step counts, since a link on the way could be pointed elsewhere.
        steps = [path.resolve(), *(step.parent.resolve() for step in (path, *path.parents))]
        if any(_same(folder, self.shared) for step in steps for folder in (step, *step.parents)):
            raise HeadraceError(
                f"HEADRACE_WORKSPACE: {self.shared} holds {what} ({path}), which the agent must not reach; "
                "choose a folder that doesn't, such as a subfolder"
            )

    def _make_private(self, scope: str) -> Path:
        label = "-".join(re.findall("[a-z0-9]+", scope.lower()))[:MAX_LABEL_CHARS]
        # Only a single lower-case word stands for itself. The digest keeps apart scopes with the same label.
        if label != scope or not label.isalnum():
            digest = hashlib.sha256(scope.encode(errors="surrogatepass")).hexdigest()
            label = f"{label or 'scope'}-{digest[:DIGEST_CHARS]}"
        return self._settings.folder("workspaces", label).resolve()


def _same(first: Path, second: Path) -> bool:
    # Names alone miss a file system that ignores case.
    try:
        return first == second or first.samefile(second)
    except OSError:
        return False
