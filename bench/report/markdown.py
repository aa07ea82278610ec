from bench.report.results import Results, Row, rounded
from bench.systems import SYSTEMS
from bench.systems.headrace import Headrace

_VERDICTS = {True: "met", False: "**missed**", None: "not judged"}


def as_markdown(results: Results) -> str:
    rows = list(results.rows.values())
    compared = [row for row in rows if row.samples.keys() != {Headrace.NAME}]
    notes = [f"- {name}: {value}" for name, value in results.conditions.items()]
    notes += [f"- Skipped {peer}: {reason}" for peer, reason in results.skipped.items()]
    notes += [f"- **Failed** {failure.splitlines()[0]}" for failure in results.failures]
    tables = [_table(group) for group in (compared, [row for row in rows if row not in compared]) if group]
    return "\n\n".join([*tables, "\n".join(notes)]) + "\n"


def _table(rows: list[Row]) -> str:
    systems = [name for name in SYSTEMS if any(name in row.samples for row in rows)]
    peers = [name for name in systems if any(name in row.ratios for row in rows)]
    lines = [["Measure", *systems, *(f"{Headrace.NAME} / {peer}" for peer in peers), "Target"]]
    lines.append(["---", *["---:"] * (len(systems) + len(peers)), "---"])
    for row in rows:
        values = [_value(row, system) for system in systems]
        ratios = [f"{row.ratios[peer]:.2f}" if peer in row.ratios else "" for peer in peers]
        target = f"{row.target}: {_VERDICTS[row.meets_target]}" if row.target else ""
        lines.append([f"{row.name} ({row.unit})", *values, *ratios, target])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _value(row: Row, system: str) -> str:
    if not (samples := row.samples.get(system)):
        return ""
    spread = f" ({rounded(min(samples))} to {rounded(max(samples))})" if len(samples) > 1 else ""
    return rounded(row.medians[system]) + spread
