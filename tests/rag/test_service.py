"""The RAG processor, on real processes."""

import psutil

from tests.rag.documents import HANDBOOK
from tests.support.deployment import until
from tests.support.processes import is_alive


def knowledge(headrace):
    (folder := headrace.folder / "documents").mkdir()
    (folder / "handbook.md").write_text(HANDBOOK)
    # A wide window, so that a loaded machine can't make an answer late.
    headrace.configure("[limits]\nlate_context_ms = 10000")
    headrace.env |= {"HEADRACE_KNOWLEDGE": "documents", "HEADRACE_KNOWLEDGE_MODEL": "none"}
    return folder


async def context_for(headrace, path, text):
    await headrace.ask(path, text)
    return [event["payload"] for event in await headrace.events(path, "context.added")]


async def test_up_runs_it_in_a_second_process_that_counts_for_readiness_and_ends_with_it(headrace):
    folder = knowledge(headrace)
    (folder / "torn.pdf").write_text("%PDF-")
    server = await headrace.up()
    await until(lambda: "indexed 2 files" in server.output)
    assert "skipped 'torn.pdf'" in server.output
    [added] = await context_for(headrace, "/a", "How many days of paid leave do I get?")
    assert (added["name"], added["sources"], added["is_late"]) == (
        "knowledge",
        ["handbook.md, line 8"],
        False,
    )
    assert "28 days" in added["text"]
    assert await context_for(headrace, "/b", "Tell me a joke") == []

    (folder / "parking.txt").write_text("Bicycles go in the basement.")
    await until(lambda: "indexed 3 files (1 changed" in server.output)
    assert (await context_for(headrace, "/c", "Where do bicycles go?"))[0]["sources"] == [
        "parking.txt, line 1"
    ]

    async def readiness_is(status):
        return (await headrace.http.get("/readyz")).status_code == status

    first = psutil.Process(server.pid).children(recursive=True)
    psutil.Process(server.pid).children()[0].kill()
    await until(lambda: readiness_is(503))
    await until(lambda: readiness_is(200))
    await until(lambda: "indexed 3 files (0 changed" in server.output, "the stored index to be used again")

    second = psutil.Process(server.pid).children(recursive=True)
    assert len(first) == len(second) == 2
    server.kill()
    await until(lambda: not any(map(is_alive, first + second)), "the service and its indexer to end")


async def test_run_rag_serves_only_its_paths_and_needs_a_folder(headrace):
    assert "HEADRACE_KNOWLEDGE is not set" in (await headrace.cli("run", "rag")).stderr
    assert "is not a folder" in (await headrace.cli("run", "rag", HEADRACE_KNOWLEDGE="nowhere")).stderr
    knowledge(headrace)
    rag = await headrace.run("rag", HEADRACE_KNOWLEDGE_PATHS="/staff")
    await headrace.up(HEADRACE_KNOWLEDGE="")
    await until(lambda: "indexed 1 files" in rag.output)
    await until(lambda: context_for(headrace, "/staff/1", "receipts"))
    assert await context_for(headrace, "/guests/1", "receipts") == []
    assert await rag.stop() == 0
