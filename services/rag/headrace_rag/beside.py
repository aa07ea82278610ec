"""Under `headrace up`, the RAG service runs in a second process, so that a search never holds up a turn.

The child prints a line whenever its readiness changes: what is wrong, or nothing.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from pydantic import SecretStr

from headrace.errors import HeadraceError
from headrace.host import host, run_until_stopped
from headrace.runtime import Runtime
from headrace.settings import Cluster, Settings, load
from headrace_rag.children import STOP_SECONDS, end_with_parent, keep_running
from headrace_rag.settings import KnowledgeSettings

REPORT_SECONDS = 0.25


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    knowledge = load(KnowledgeSettings)
    if not knowledge.knowledge:
        yield
        return
    runtime.banner["Knowledge"] = (
        f"{knowledge.knowledge}{'' if knowledge.uses_embeddings else ', by keywords'}"
    )
    problem, has_started = "starting", False

    def hear(line: str | None) -> None:
        nonlocal problem, has_started
        if line is None and not has_started:
            raise HeadraceError("the RAG processor could not start; the cause is above")
        problem, has_started = "restarting" if line is None else line, True

    runtime.checks["rag"] = lambda: problem or None
    environment = {**os.environ, **_variables(runtime.log.cluster), "HEADRACE_HEALTH_PORT": ""}
    async with runtime.running(keep_running("headrace_rag.beside", environment, hear)):
        yield


def _variables(cluster: Cluster) -> dict[str, str]:
    def written(value: object) -> str:
        if isinstance(value, SecretStr):
            return value.get_secret_value()
        return ",".join(value) if isinstance(value, tuple) else str(value)

    return {f"HEADRACE_{name.upper()}": written(value) for name, value in cluster if value is not None}


def _report(runtime: Runtime, said: str | None = None) -> None:
    problem = "; ".join(runtime.problems().values())
    if problem != said:
        with suppress(BrokenPipeError):
            print(problem, flush=True)
    asyncio.get_running_loop().call_later(REPORT_SECONDS, _report, runtime, problem)


if __name__ == "__main__":
    end_with_parent(grace_seconds=STOP_SECONDS)
    settings = load(Settings)
    try:
        run_until_stopped(host(["rag"], settings, _report), settings)
    except HeadraceError as error:
        raise SystemExit(f"headrace: {error}") from None
