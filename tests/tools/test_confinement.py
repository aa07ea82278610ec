import os
import threading
from pathlib import Path

import pytest

from headrace.errors import HeadraceError
from headrace.settings import Settings
from headrace_agent.tools import Workspaces
from tests.tools.rig import Rig


@pytest.fixture
def canary(rig: Rig) -> Path:
    file = rig.workspaces.folder("other") / "secret.txt"
    file.write_text("CANARY")
    return file


async def test_g10_file_tools_stay_in_their_workspace(rig: Rig, canary: Path) -> None:
    rig.settings.owner_token()
    (rig.workspace / "absolute").symlink_to(canary.parent)
    (rig.workspace / "relative").symlink_to("../other")
    (rig.workspace / "file").symlink_to(canary)
    for folder in ("../other", str(canary.parent), "/workspace/../other", "absolute", "relative", "../.."):
        assert "Outside" in await rig.error("ls", path=folder)
        assert "Outside" in await rig.error("find", pattern="*", path=folder)
        assert "Outside" in await rig.error("grep", pattern=".", path=folder)
    for path in ("../other/secret.txt", str(canary), "absolute/secret.txt", "file", "../../token"):
        assert "Outside" in await rig.error("read", path=path)
        assert "Outside" in await rig.error("write", path=path, content="x")
        assert "Outside" in await rig.error("edit", path=path, old_text="CANARY", new_text="x")
    assert await rig.ok("grep", pattern="CANARY") == "No matches."
    assert await rig.ok("find", pattern="secret*") == "No matches."
    assert canary.read_text() == "CANARY"


async def test_g10_a_link_swapped_in_during_a_call_leads_nowhere(rig: Rig, canary: Path) -> None:
    rig.put("real/secret.txt", "harmless")
    (rig.workspace / "link").symlink_to(canary.parent)
    done = threading.Event()

    def swap() -> None:
        while not done.is_set():
            for name in ("real", "link"):
                (rig.workspace / name).rename(rig.workspace / "door")
                (rig.workspace / "door").rename(rig.workspace / name)

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        for _ in range(200):
            for limit in (None, 5):
                assert "CANARY" not in (await rig.run("read", path="door/secret.txt", limit=limit)).output
            await rig.run("edit", path="door/secret.txt", old_text="CANARY", new_text="x")
            assert "CANARY" not in (await rig.run("grep", pattern=".")).output
    finally:
        done.set()
        swapper.join()
    assert canary.read_text() == "CANARY"


async def test_links_inside_the_workspace_are_followed(rig: Rig) -> None:
    file = rig.put("a/b.txt", "one")
    (rig.workspace / "a/up").symlink_to("../a/b.txt")
    (rig.workspace / "a/mounted").symlink_to("/workspace/a/b.txt")
    await rig.ok("write", path="a/up", content="two")
    assert await rig.ok("read", path="a/mounted") == file.read_text() == "two"


async def test_odd_paths_are_errors_and_never_hang(rig: Rig) -> None:
    os.mkfifo(rig.workspace / "fifo")
    (rig.workspace / "loop").symlink_to("loop")
    for path in ("fifo", "fifo/x", "loop", "", ".", "a\0b", "x" * 300, "x/" * 3000):
        await rig.error("read", path=path)
        await rig.error("write", path=path, content="x")
    await rig.error("ls", path="fifo")
    assert await rig.ok("grep", pattern="x") == "No matches."


def test_g10_no_two_scopes_share_or_nest_folders(tmp_path: Path) -> None:
    scopes = ["owner", "Owner", "slack/T1", "slack/t1", "slack-t1", "slack/T1/C9", "..", "", "é", "e\u0301"]
    folders = [Workspaces(Settings(home=tmp_path)).folder(scope) for scope in [*scopes, "x" * 999]]
    assert len({folder.name.lower() for folder in folders}) == len(folders)
    assert {folder.parent for folder in folders} == {tmp_path / "workspaces"}


@pytest.mark.parametrize(
    ("shared", "complaint"), [("data", "data folder"), ("project", r"\.env"), ("etc", "configuration")]
)
def test_a_shared_workspace_may_not_hold_what_governs_the_agent(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, shared: str, complaint: str
) -> None:
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    settings = Settings(home=tmp_path / "data/home", config=tmp_path / "etc/headrace.toml")
    monkeypatch.setenv("HEADRACE_WORKSPACE", str(tmp_path / shared))
    with pytest.raises(HeadraceError, match=complaint):
        Workspaces(settings)
    monkeypatch.setenv("HEADRACE_WORKSPACE", "files")
    assert Workspaces(settings).folder("a") == Workspaces(settings).folder("b") == tmp_path / "project/files"
