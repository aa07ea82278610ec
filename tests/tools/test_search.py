import re

import pytest

from headrace_agent.tools import searching, walking
from tests.tools.rig import Rig


async def test_searches_respect_gitignore(rig: Rig) -> None:
    rig.put(".gitignore", "*.log\r\nbuild/\r\nmalformed\\\r\n[z-a]\r\n/src/made.py\r\n")
    rig.put("src/.gitignore", "!keep.log\n")
    for path in ("a.py", "a.log", "build/b.py", ".git/c.py", "src/d.py", "src/keep.log", "src/made.py"):
        rig.put(path, "needle\n")
    assert (await rig.ok("grep", pattern="needle")).split() == [
        f"{path}:1:needle" for path in ("a.py", "src/d.py", "src/keep.log")
    ]
    assert (await rig.ok("find", pattern="*.py")).split() == ["a.py", "src/d.py"]
    assert await rig.ok("find", pattern="*.py", path="src") == "src/d.py"
    assert await rig.ok("find", pattern="*.py", path="build") == "build/b.py"
    assert await rig.ok("grep", pattern="needle", path="a.log") == "a.log:1:needle"


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("src", "src/"), ("**/*.py", "a.py src/deep/b.py"), ("./*.py", "a.py"), ("src/**/b*", "src/deep/b.py")],
)
async def test_find_matches_globs(rig: Rig, pattern: str, expected: str) -> None:
    rig.put("a.py", "")
    rig.put("src/deep/b.py", "")
    assert (await rig.ok("find", pattern=pattern)).split() == expected.split()


async def test_grep_matches_by_line(rig: Rig, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(searching, "BLOCK_BYTES", 16)
    rig.put("a.txt", "one\r\n\r\ntwo two\r\n" + "filler\n" * 9 + "École")
    rig.put("b.bin", b"two\0")
    assert await rig.ok("grep", pattern="two$") == "a.txt:3:two two"
    assert await rig.ok("grep", pattern="^$") == "a.txt:2:"
    assert await rig.ok("grep", pattern="^école", ignore_case=True) == "a.txt:13:École"
    assert await rig.ok("grep", pattern=r"one\s+two") == "No matches."
    assert await rig.ok("grep", pattern="one", glob="*.py") == "No matches."
    assert "Invalid pattern" in await rig.error("grep", pattern="(")


async def test_grep_pages_and_shortens_long_lines(rig: Rig) -> None:
    rig.put("a", ("x" * 5000 + "needle" + "x" * 5000 + "\n") * 50)
    page = await rig.ok("grep", pattern="needle")
    assert "needle" in page.splitlines()[0]
    skip = int(re.search(r"skip=(\d+)", page)[1])
    assert (await rig.ok("grep", pattern="needle", skip=skip)).startswith(f"a:{skip + 1}:")


async def test_g7_patterns_that_would_backtrack_finish(rig: Rig) -> None:
    rig.put("a" * 200, "a" * 5000 + "!")
    rig.put(".gitignore", "*a" * 30 + "b")
    assert await rig.ok("grep", pattern="^(a+)+$") == "No matches."
    assert await rig.ok("find", pattern="*a" * 30 + "c") == "No matches."


async def test_a_search_stops_at_its_deadline(rig: Rig, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(walking, "MAX_SEARCH_SECONDS", -1)
    rig.put("a", "x")
    assert "Stopped" in await rig.ok("grep", pattern="x")
