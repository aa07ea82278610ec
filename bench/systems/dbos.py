"""A new Postgres cluster, and the loop as a DBOS workflow."""

import os
import secrets
import shutil
from pathlib import Path

from bench.errors import NotInstalled
from bench.processes import free_port
from bench.systems.peer import Peer, run_installer
from bench.systems.system import Surroundings


class Dbos(Peer):
    NAME = "dbos"
    REQUIREMENTS = ("dbos==3.9.0", "psycopg[binary]==3.3.11", "sqlalchemy==2.1.10")

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._database_port, self._password = free_port(), secrets.token_hex()
        self._folder = surroundings.folder / "postgres"
        # Postgres refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None

    @classmethod
    def install(cls) -> str:
        postgres = run_installer(_postgres_program("postgres"), "--version").removeprefix("postgres ")
        cls.install_libraries()
        return f"{cls.REQUIREMENTS[0]} on {postgres}"

    async def start(self) -> None:
        if not self._folder.exists():
            await self._create_cluster()
        # A killed server leaves this behind, and the next would wait for its children to be reaped.
        (self._folder / "data" / "postmaster.pid").unlink(missing_ok=True)
        options = ["-D", f"{self._folder}/data", "-h", "127.0.0.1", "-p", str(self._database_port), "-k", ""]
        server = self.launch("postgres", [_postgres_program("postgres"), *options], {}, self._user)
        await server.until_it_prints("ready to accept connections")
        address = f"bench:{self._password}@127.0.0.1:{self._database_port}"
        await self.serve_app(PEER_DATABASE_URL=f"postgresql://{address}/postgres")

    async def _create_cluster(self) -> None:
        self._folder.mkdir(mode=0o700)
        password_file = self._folder / "password"
        password_file.write_text(self._password)
        if self._user:
            shutil.chown(self._folder, self._user)
            shutil.chown(password_file, self._user)
        options = ["--username=bench", "--auth=scram-sha-256", "--locale=C", "--encoding=UTF8", "--no-sync"]
        command = [_postgres_program("initdb"), *options, f"--pwfile={password_file}", self._folder / "data"]
        await self.launch("initdb", command, {}, self._user).succeeded()


def _postgres_program(name: str) -> str | Path:
    # Debian keeps the server's programs off the path.
    if program := shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None):
        return program
    raise NotInstalled(f"{name} was not found; install the Postgres server")
