"""Fetches jars through jgo, which neither enforces checksums nor writes atomically; both are done here."""

from __future__ import annotations

import asyncio
import shutil
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from jgo.maven import MavenContext, PythonResolver
from pydantic import HttpUrl
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from headrace.errors import HeadraceError, Unavailable
from headrace.files import publish
from headrace.settings import Environment, load

if TYPE_CHECKING:
    from headrace.broker.jars import Jar

PARALLEL_DOWNLOADS = 8
SILENCE_LIMIT_SECONDS = 20


class Maven(Environment):
    maven_mirror: HttpUrl | None = None


class _Abandoned(Exception):
    """Ends a download thread whose result nobody waits for."""


async def download(jars: Sequence[Jar], folder: Path) -> None:
    """Put `jars` in `folder`, which the caller has locked."""
    staging = folder / "staging"
    shutil.rmtree(staging, ignore_errors=True)
    abandoned = threading.Event()
    columns = ("{task.description}", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True)) as progress:
        bar = progress.add_task("Fetching Apache Kafka", total=sum(jar.size_bytes for jar in jars))

        def advance(size_bytes: int) -> None:
            if abandoned.is_set():
                raise _Abandoned
            progress.advance(bar, size_bytes)

        maven = _maven(staging, advance)
        pool = ThreadPoolExecutor(PARALLEL_DOWNLOADS)
        largest_first = sorted(jars, key=lambda jar: -jar.size_bytes)
        try:
            await asyncio.gather(
                *(asyncio.wrap_future(pool.submit(_fetch, maven, jar, folder)) for jar in largest_first)
            )
        finally:
            abandoned.set()
            await asyncio.to_thread(pool.shutdown, cancel_futures=True)
            shutil.rmtree(staging, ignore_errors=True)


def _maven(staging: Path, advance: Callable[[int], None]) -> MavenContext:
    mirror = load(Maven).maven_mirror
    return MavenContext(
        resolver=PythonResolver(progress_callback=lambda _name, _size: nullcontext(advance)),
        repo_cache=staging,
        remote_repos={"mirror": str(mirror).rstrip("/")} if mirror else None,
        timeout=SILENCE_LIMIT_SECONDS,
    )


def _fetch(maven: MavenContext, jar: Jar, folder: Path) -> None:
    group, artifact, version = jar.coordinates.split(":")
    try:
        file = maven.project(group, artifact).at_version(version).artifact().resolve()
    except (OSError, RuntimeError) as error:
        raise Unavailable(
            f"Could not download Kafka's {jar.filename} ({_cause(error)}). The first start needs the "
            "internet, a Maven repository in HEADRACE_MAVEN_MIRROR, or a cluster in HEADRACE_BROKERS"
        ) from None
    if not jar.matches(file):
        raise HeadraceError(
            f"The downloaded {jar.filename} doesn't match its pinned SHA-256 and was discarded; "
            "a proxy or mirror may have changed it"
        )
    publish(file, folder / jar.filename)


def _cause(error: Exception) -> str:
    # The errors' own texts hold the repository's address, which may include a password.
    if isinstance(error, OSError):
        return error.strerror or type(error).__name__
    return "the repository did not serve it"
