"""The worker's side of the sandbox: choose a backend that is shown to work, and run commands in it."""

import asyncio
import logging
import os
import secrets
import shlex
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Literal

import orjson
from pydantic import Field

from headrace.config import Config, Section
from headrace.errors import HeadraceError
from headrace.redaction import protect
from headrace.settings import Settings
from headrace.tools import ToolError
from headrace_agent.sandbox.backends import BACKENDS, Backend, Unusable
from headrace_agent.sandbox.interpreter import start_script
from headrace_agent.sandbox.job import Job, Outcome
from headrace_agent.sandbox.visibility import readable_paths

PROBE_TIMEOUT_SECONDS = 20
CLEAN_UP_SECONDS = 5
MEGABYTE = 1024 * 1024
SYSTEM_PATH = "/usr/local/bin:/opt/homebrew/bin:/usr/bin:/bin:/usr/sbin:/sbin"

log = logging.getLogger(__name__)


class SandboxSection(Section):
    backend: Literal["auto", "bubblewrap", "landlock", "sandbox-exec", "none"] = "auto"
    network: bool = False
    read: tuple[Path, ...] = ()
    env: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    max_memory_mb: int = Field(2048, ge=32)
    max_processes: int = Field(256, ge=8)
    max_file_mb: int = Field(4096, ge=1)
    max_timeout_seconds: float = Field(3600, gt=0, allow_inf_nan=False)


class Shell:
    def __init__(self, settings: Settings, config: Config) -> None:
        self.options = config.section("sandbox", SandboxSection)
        self._settings = settings
        self._where = f"{config.file}: sandbox"
        self._bash = shutil.which("bash", path=SYSTEM_PATH) or shutil.which("bash") or "/bin/sh"
        self._temporary = Path(tempfile.gettempdir()).resolve()
        self._environment = {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", "TERM": "dumb"}
        for key, names in (("env", self.options.env), ("secrets", self.options.secrets)):
            if missing := [name for name in names if name not in os.environ]:
                raise HeadraceError(f"{self._where}.{key}: {missing[0]} is not set")
            self._environment |= {name: os.environ[name] for name in names}
        for name in self.options.secrets:
            protect(os.environ[name])
        extra = [Path(os.path.normpath(config.folder / path.expanduser())) for path in self.options.read]
        for path in extra:
            if not path.exists():
                raise HeadraceError(f"{self._where}.read: {path} does not exist")
        self._readable = readable_paths(extra, hidden=(settings.folder(), Path(".env"), config.file))
        self._backend: Backend | None = None

    @property
    def confined(self) -> bool:
        return self._backend is not None

    async def choose_backend(self) -> str:
        """Returns its name, or why there is none."""
        wanted = self.options.backend
        if wanted == "none":
            return wanted
        faults = []
        for name in BACKENDS if wanted == "auto" else [wanted]:
            try:
                await self._probe(BACKENDS[name])
            except (Unusable, ToolError) as error:
                faults.append(f"{name}: {error}")
            else:
                self._backend = BACKENDS[name]
                log.info("bash is confined by %s", name)
                return name
        if wanted != "auto":
            raise HeadraceError(f"{self._where}.backend: can't use {faults[0]}")
        log.warning("No sandbox works here, so each bash command needs approval (%s)", "; ".join(faults))
        return "; ".join(faults)

    async def run(self, command: str, workspace: Path, timeout_seconds: float) -> Outcome:
        """Unless `confined`, this runs with all the worker's rights; the caller must have approval."""
        job = self._job(command, workspace, timeout_seconds)
        return await _supervised(self._backend(job) if self._backend else job)

    async def _probe(self, backend: Backend) -> None:
        """With the real options, a command must be able to write inside and unable to read outside."""
        with tempfile.TemporaryDirectory(prefix="probe-", dir=self._settings.folder()) as folder:
            outcome = await _supervised(backend(self._trial(Path(folder))))
        if outcome.exit_code or "confined" not in outcome.output.splitlines():
            raise Unusable(_last_line(outcome.output) or f"a trial command exited with {outcome.exit_code}")

    def _trial(self, folder: Path) -> Job:
        workspace, canary = folder / "workspace", folder / "canary"
        workspace.mkdir()
        canary.write_text("a file outside the workspace could be read")
        command = f"echo confined > a && chmod 600 a && cat a && ! cat {shlex.quote(str(canary))} 2> b"
        return self._job(command, workspace, PROBE_TIMEOUT_SECONDS)

    def _job(self, command: str, workspace: Path, timeout_seconds: float) -> Job:
        scratch = self._temporary / f"headrace-{secrets.token_hex(8)}"
        return Job(
            argv=[self._bash, "-c", command],
            environment={"HOME": str(workspace), "TMPDIR": str(scratch), **self._environment},
            workspace=str(workspace),
            scratch=str(scratch),
            readable=self._readable,
            network=self.options.network,
            timeout_seconds=timeout_seconds,
            max_memory_bytes=self.options.max_memory_mb * MEGABYTE,
            max_processes=self.options.max_processes,
            max_file_bytes=self.options.max_file_mb * MEGABYTE,
        )


async def _supervised(job: Job) -> Outcome:
    supervisor = await start_script(Path(__file__).with_name("supervisor.py"))
    assert supervisor.stdin and supervisor.stdout and supervisor.stderr
    supervisor.stdin.write(orjson.dumps(list(job)) + b"\n")
    streams = asyncio.gather(supervisor.stdout.read(), supervisor.stderr.read(), supervisor.wait())
    try:
        report, errors, exit_code = await asyncio.shield(streams)
    finally:
        supervisor.stdin.close()
        # After a cancellation, wait, so that the command is gone before the session's next step.
        with suppress(TimeoutError):
            await asyncio.wait_for(streams, CLEAN_UP_SECONDS)
    if exit_code:
        reason = _last_line(errors.decode(errors="replace")) or f"exit code {exit_code}"
        raise ToolError(f"The command's supervisor failed, so its outcome is unknown: {reason}")
    return Outcome(*orjson.loads(report))


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
