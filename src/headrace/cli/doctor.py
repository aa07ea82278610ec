"""`headrace doctor`."""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Option

from headrace.cli.display import AsJson, plain
from headrace.redaction import protect_environment, redact

if TYPE_CHECKING:
    from headrace.diagnosis import Finding

_MARKS = {"ok": "ok  ", "warning": "WARN", "failed": "FAIL"}


def doctor(
    call_models: Annotated[bool, Option(help="Send each model a one-line request.")] = True,
    as_json: AsJson = False,
) -> None:
    """Check the broker, topics, model, sandbox and channels, and say how to fix each."""
    import asyncio
    from dataclasses import replace

    from headrace.cli.checks import examine
    from headrace.cli.cluster import quiet_clients

    async def collect() -> list["Finding"]:
        findings = []
        async for finding in examine(call_models):
            findings.append(replace(finding, detail=redact(" ".join(finding.detail.split()))))
            if not as_json:
                _print(findings[-1])
        return findings

    protect_environment()
    quiet_clients()
    findings = asyncio.run(collect())
    if as_json:
        print(json.dumps([vars(finding) for finding in findings]))
    if any(finding.status == "failed" for finding in findings):
        raise SystemExit(1)


def _print(finding: "Finding") -> None:
    print(plain(f"{_MARKS[finding.status]}  {finding.subject:<9} {finding.detail}"), flush=True)
    if finding.fix:
        print(f"      {'':<9} → {finding.fix}", flush=True)
