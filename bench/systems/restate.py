"""Restate's server, and the loop as one of its virtual objects."""

import platform
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.errors import NotInstalled
from bench.isolation import can_isolate
from bench.processes import free_port
from bench.systems.peer import CACHE, Peer, run_installer
from bench.systems.system import Surroundings

SERVER_VERSION = "1.8.1"
# As many as Headrace's embedded broker has. Restate's own default is 24.
PARTITIONS = 4

_SERVER = CACHE / f"restate-server-{SERVER_VERSION}"
_NPM_ARCHITECTURES = {"x86_64": "x64", "aarch64": "arm64"}


class Restate(Peer):
    NAME = "restate"
    REQUIREMENTS = ("restate-sdk==1.5.5",)

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._fabric_port, self._ingress_port, self._admin_port = free_port(), free_port(), free_port()
        self._is_registered = False

    @classmethod
    def install(cls) -> str:
        if not can_isolate():
            raise NotInstalled("it must run in a network namespace, and `unshare` and `ip` can't make one")
        if not _SERVER.exists():
            _fetch_server()
        cls.install_libraries()
        return f"Restate {SERVER_VERSION} with {cls.REQUIREMENTS[0]}"

    async def start(self) -> None:
        ingress, admin = f"127.0.0.1:{self._ingress_port}", f"127.0.0.1:{self._admin_port}"
        settings = {
            "RESTATE_LISTEN_MODE": "tcp",
            "RESTATE_BIND_IP": "127.0.0.1",
            "RESTATE_BIND_PORT": str(self._fabric_port),
            "RESTATE_ADVERTISED_HOST": "127.0.0.1",
            "RESTATE_INGRESS__BIND_ADDRESS": ingress,
            "RESTATE_ADMIN__BIND_ADDRESS": admin,
            "RESTATE_DEFAULT_NUM_PARTITIONS": str(PARTITIONS),
            "RESTATE_DISABLE_TELEMETRY": "true",
            # By default it logs several lines for each invocation.
            "RESTATE_LOG_FILTER": "warn",
        }
        server = self.launch("restate-server", [_SERVER, "--no-logo"], settings)
        await self.serve_app(PEER_INGRESS_URL=f"http://{ingress}")
        if not self._is_registered:
            await server.until(lambda: self.answers("POST", f"http://{admin}/deployments", {"uri": self.url}))
            self._is_registered = True
        await server.until(lambda: self.answers("GET", f"http://{ingress}/restate/health"))


def _fetch_server() -> None:
    print(f"Fetching {_SERVER}", file=sys.stderr)
    architecture = _NPM_ARCHITECTURES.get(platform.machine(), platform.machine())
    package = f"@restatedev/restate-server-linux-{architecture}@{SERVER_VERSION}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=CACHE) as folder:
        name = run_installer("npm", "pack", "--loglevel=error", "--pack-destination", folder, package)
        with tarfile.open(Path(folder, name)) as archive:
            archive.extract("package/bin/restate-server", folder, filter="data")
        program = Path(folder, "package/bin/restate-server")
        program.chmod(0o755)
        program.rename(_SERVER)
