import json
from dataclasses import asdict
from pathlib import Path

from bench.report.chart import as_svg
from bench.report.markdown import as_markdown
from bench.report.results import Results


def write_results(results: Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rows = [
        asdict(row) | {"medians": row.medians, "ratios": row.ratios, "meets_target": row.meets_target}
        for row in results.rows.values()
    ]
    (folder / "results.json").write_text(json.dumps(vars(results) | {"rows": rows}, indent=2) + "\n")
    (folder / "results.md").write_text(as_markdown(results), encoding="utf-8")
    if charted := [row for row in results.rows.values() if row.target and len(row.samples) > 1]:
        (folder / "chart.svg").write_text(as_svg(charted), encoding="utf-8")
    else:
        (folder / "chart.svg").unlink(missing_ok=True)
