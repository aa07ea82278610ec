"""The benchmark still drives Headrace, and still notices wrong work. Nothing here judges speed."""

from dataclasses import replace

import pytest

from bench.errors import BenchError
from bench.measures.shapes import busy, chat
from bench.report.files import write_results
from bench.report.results import Results
from bench.stage import Options, Stage
from bench.systems.headrace import Headrace
from bench.turns import Script


async def test_turns_are_measured_and_a_wrong_read_fails_the_run(tmp_path):
    stage = Stage(tmp_path, Options(shapes=(), seconds=0.5, is_quick=True))
    results = Results(conditions={}, skipped={})

    with pytest.raises(BenchError, match="read returned"):
        async with stage.running(Headrace) as running:
            for shape in (chat, busy):
                async for figure in shape(stage, running):
                    results.add("shapes", Headrace.NAME, figure)
            await running.users.ask(Script([replace(running.standard.calls[0], proof="in no file")]))

    write_results(results, tmp_path)
    assert "| busy: throughput (turns/s) |" in (tmp_path / "results.md").read_text()
    assert all(row.medians[Headrace.NAME] > 0 for row in results.rows.values())
