"""The jar cache, against a Maven repository on loopback."""

import asyncio
import hashlib
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from headrace.broker.jars import Jar, cached, pinned_jars
from headrace.errors import HeadraceError, Unavailable

CONTENTS = {"one-1.0.jar": b"first jar" * 5000, "two-1.0.jar": b"second jar" * 5000}
JARS = [
    Jar(f"org.example:{name[:3]}:1.0", len(content), hashlib.sha256(content).hexdigest())
    for name, content in CONTENTS.items()
]


class Repository(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = dict(CONTENTS)
        self.served: list[str] = []
        self.cuts_transfers_short = False


class Handler(BaseHTTPRequestHandler):
    server: Repository

    def do_GET(self) -> None:
        name = self.path.rpartition("/")[2]
        if (content := self.server.files.get(name)) is None:
            return self.send_error(404)
        self.server.served.append(name)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:100] if self.server.cuts_transfers_short else content)
        return None

    def log_message(self, *_: object) -> None:
        pass


@pytest.fixture(autouse=True)
def repository(monkeypatch: pytest.MonkeyPatch) -> Iterator[Repository]:
    with Repository() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HEADRACE_MAVEN_MIRROR", f"http://user:hunter2@127.0.0.1:{server.server_port}/m2/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


async def test_jars_are_fetched_once_even_by_callers_that_race(
    tmp_path: Path, repository: Repository
) -> None:
    first, second = await asyncio.gather(cached(JARS, tmp_path), cached(JARS, tmp_path))
    assert first == second == await cached(JARS, tmp_path)
    assert {file.name: file.read_bytes() for file in first} == CONTENTS
    assert sorted(repository.served) == sorted(CONTENTS)


async def test_only_a_damaged_jar_is_fetched_again(tmp_path: Path, repository: Repository) -> None:
    damaged, _ = await cached(JARS, tmp_path)
    damaged.write_bytes(bytes(JARS[0].size_bytes))
    repository.served.clear()
    await cached(JARS, tmp_path)
    assert damaged.read_bytes() == CONTENTS[damaged.name]
    assert repository.served == [damaged.name]


async def test_a_jar_with_another_checksum_is_discarded(tmp_path: Path, repository: Repository) -> None:
    repository.files["two-1.0.jar"] = b"something else"
    with pytest.raises(HeadraceError, match=r"two-1\.0\.jar doesn't match its pinned SHA-256"):
        await cached(JARS, tmp_path)
    assert not list(tmp_path.rglob("two-*"))


async def test_a_broken_transfer_leaves_no_jar_and_heals(tmp_path: Path, repository: Repository) -> None:
    repository.cuts_transfers_short = True
    with pytest.raises(Unavailable):
        await cached(JARS, tmp_path)
    assert not list(tmp_path.rglob("*.jar"))
    repository.cuts_transfers_short = False
    assert len(await cached(JARS, tmp_path)) == len(JARS)


async def test_a_missing_jar_is_named_and_the_mirrors_password_is_not(
    tmp_path: Path, repository: Repository
) -> None:
    del repository.files["one-1.0.jar"]
    with pytest.raises(Unavailable, match=r"one-1\.0\.jar") as refusal:
        await cached(JARS, tmp_path)
    assert "hunter2" not in str(refusal.value)


async def test_only_the_first_start_needs_the_network(tmp_path: Path, repository: Repository) -> None:
    await cached(JARS, tmp_path / "warm")
    repository.shutdown()
    repository.server_close()
    await cached(JARS, tmp_path / "warm")
    with pytest.raises(Unavailable, match="The first start needs the internet"):
        await cached(JARS, tmp_path / "cold")


def test_pinned_jars_have_file_names_of_their_own() -> None:
    jars = pinned_jars()
    assert len({jar.filename for jar in jars}) == len(jars)
