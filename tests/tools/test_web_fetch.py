"""Only servers that these tests start are ever contacted."""

import gzip
import json
import shutil
import ssl
import subprocess
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path

import pytest

from headrace.tools import RetryLater, ToolError
from headrace_agent.tools import web
from headrace_agent.tools.addresses import Address, is_public
from headrace_agent.tools.web import MAX_BODY_BYTES, web_fetch_tool
from tests.tools.rig import Rig

LOOPBACK = ip_address("127.0.0.1")
PAGE = """<html><head><title>Menu</title><style>p{}</style></head><body><nav>Skip me</nav>
<h1>Café</h1><script>hidden()</script><p>See <a href="/prices">prices</a>.</p></body></html>"""


class Site(ThreadingHTTPServer):
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.pages: dict[str, tuple[int, dict[str, str], bytes]] = {}
        self.requests: list[dict[str, str]] = []
        self.url = f"http://site.test:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: Site

    def do_GET(self) -> None:
        self.server.requests.append(dict(self.headers))
        status, headers, body = self.server.pages.get(self.path.partition("?")[0], (404, {}, b"No such page"))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@pytest.fixture
def site() -> Iterator[Site]:
    with Site() as started:
        yield started


async def fetch(site: Site, url: str, lookups: list[str] | None = None) -> str:
    def resolve(host: str) -> list[Address]:
        (lookups if lookups is not None else []).append(host)
        return [LOOPBACK]

    tool = web_fetch_tool(lambda _, port: port == site.server_port, resolve)
    return (await tool.call({"url": url}, None)).output


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254", "224.0.0.1"),
        *("100.100.100.200", "192.0.0.192", "168.63.129.16", "255.255.255.255", "::", "::1", "fe80::1%eth0"),
        *("fd00:ec2::254", "fec0::1", "ff0e::1", "::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::a00:1"),
        *("64:ff9b:1::1", "2002:7f00:1::"),
    ],
)
def test_private_addresses_are_not_public(address: str) -> None:
    assert not is_public(ip_address(address))


@pytest.mark.parametrize("address", ["1.1.1.1", "2606:4700::1111", "::ffff:1.1.1.1", "64:ff9b::101:101"])
def test_public_addresses_are_public(address: str) -> None:
    assert is_public(ip_address(address))


async def test_a_page_becomes_markdown_and_each_hop_is_resolved_once(site: Site) -> None:
    headers = {"Content-Type": "text/html; charset=latin-1", "Content-Encoding": "gzip"}
    site.pages = {
        "/old": (301, {"Location": "new"}, b""),
        "/new": (200, headers, gzip.compress(PAGE.encode("latin-1"))),
    }
    lookups: list[str] = []
    text = await fetch(site, f"{site.url}/old", lookups)
    assert text == f"From {site.url}/new\n\nMenu\n\n# Café\n\nSee [prices]({site.url}/prices)."
    assert lookups == ["site.test"] * 2
    assert site.requests[0]["Host"] == f"site.test:{site.server_port}"


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
async def test_a_certificate_is_checked_against_the_name(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=site.test"
    command += " -addext subjectAltName=DNS:site.test"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    monkeypatch.setattr(web, "_tls", lambda: ssl.create_default_context(cafile=tmp_path / "cert"))
    with Site(tls) as site:
        site.pages["/"] = (200, {"Content-Length": "4"}, b"safe")
        assert (await fetch(site, f"site.test:{site.server_port}")).endswith("safe")
        with pytest.raises(ToolError, match="mismatch"):
            await fetch(site, f"https://other.test:{site.server_port}")


async def test_a_redirect_is_judged_before_it_is_followed(site: Site) -> None:
    with Site() as forbidden:
        site.pages["/"] = (302, {"Location": forbidden.url}, b"")
        with pytest.raises(ToolError, match="private address"):
            await fetch(site, site.url)
        assert forbidden.requests == []


async def test_loopback_is_refused_until_the_owner_lists_it(site: Site, rig: Rig, tmp_path: Path) -> None:
    site.pages["/"] = (200, {}, b"inside")
    for host in ("127.0.0.1", "localhost", "2130706433"):
        assert "private address" in await rig.error("web_fetch", url=f"http://{host}:{site.server_port}")
    assert site.requests == []
    async with Rig(tmp_path, 'tools.fetch_networks = ["127.0.0.1/32"]') as trusting:
        assert (await trusting.ok("web_fetch", url=f"http://127.0.0.1:{site.server_port}")).endswith("inside")


async def test_failures_name_their_cause(site: Site) -> None:
    site.pages["/loop"] = (302, {"Location": "/loop"}, b"")
    site.pages["/scheme"] = (302, {"Location": "gopher://site.test/"}, b"")
    site.pages["/pdf"] = (200, {"Content-Type": "application/pdf"}, b"%PDF-1.7")
    causes = {"/loop": "redirects", "/scheme": "not an http", "/pdf": "application/pdf", "/x": "404"}
    for path, cause in causes.items():
        with pytest.raises(ToolError, match=cause):
            await fetch(site, site.url + path)


async def test_a_body_is_bounded_after_inflating(site: Site) -> None:
    site.pages["/"] = (200, {"Content-Encoding": "gzip"}, gzip.compress(b"x" * 4 * MAX_BODY_BYTES))
    text = await fetch(site, site.url)
    assert len(text) < MAX_BODY_BYTES + 200
    assert text.endswith("bytes were read.]")


async def test_the_search_example_works(site: Site, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("BRAVE_API_KEY", "made-up-key")
    monkeypatch.setenv("BRAVE_SEARCH_URL", f"http://127.0.0.1:{site.server_port}/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    example = Path(__file__).parents[2] / "examples/tools/web_search.py"
    async with Rig(tmp_path, f'tools.python = ["{example}:web_search"]') as rig:
        site.pages["/"] = (429, {}, b"")
        with pytest.raises(RetryLater):
            await rig.run("web_search", query="tea")
        hits = {"web": {"results": [{"title": "Tea", "url": "https://tea.test"}]}}
        site.pages["/"] = (200, {}, json.dumps(hits).encode())
        assert "https://tea.test" in await rig.ok("web_search", query="tea")
    assert site.requests[0]["X-Subscription-Token"] == "made-up-key"
