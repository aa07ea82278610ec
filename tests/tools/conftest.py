from collections.abc import AsyncIterator
from pathlib import Path

import pytest

from headrace import redaction
from tests.tools.rig import Rig


@pytest.fixture(autouse=True)
def _isolated(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("HEADRACE_WORKSPACE", raising=False)
    monkeypatch.setattr(redaction, "_secrets", [])


@pytest.fixture
async def rig(tmp_path: Path) -> AsyncIterator[Rig]:
    async with Rig(tmp_path) as opened:
        yield opened
