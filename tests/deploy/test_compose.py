"""The Compose file's own commands, environment and health checks, run as processes on real Kafka."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys

from headrace.cli.serving import Service
from headrace.events.plumbing import OwnerAnnounced
from tests.fakes.model import Call, Reply
from tests.fakes.telegram import FakeTelegram
from tests.support.deployment import HEADRACE, Process, free_port, records, until
from tests.support.programs import ROOT, output_of, program

DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()


def services_of(folder, dotenv):
    """As `docker compose` reads them, in a checkout whose `.env` holds `dotenv`."""
    shutil.copy(ROOT / "compose.yaml", folder)
    shutil.copytree(ROOT / "deploy/config", folder / "deploy/config")
    if dotenv:
        (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in dotenv.items()))
    command = (program("docker-compose"), "--profile=rag", "config", "--format=json")
    return json.loads(output_of(*command, cwd=folder, env={"HOME": str(folder)}))["services"]


class Containers:
    """Stands in for Docker: it maps a service's volumes, addresses and ports onto this machine."""

    def __init__(self, headrace, services, cluster_env):
        self._headrace, self._services, self._cluster_env = headrace, services, cluster_env

    async def start(self, name):
        service, folder = self._services[name], self._headrace.folder
        assert 'ENTRYPOINT ["headrace"]' in DOCKERFILE
        env = dict(re.findall(r"(HEADRACE_\w+)=(\S+)", DOCKERFILE)) | service["environment"]
        mounts = {volume["target"]: folder / volume["source"] for volume in service["volumes"]}
        for variable in ("HEADRACE_HOME", "HEADRACE_KNOWLEDGE"):
            if variable in env:
                env[variable] = str(mounts.get(env[variable], folder / f"{name}-read-only"))
        assert env.pop("HEADRACE_SCHEMA_REGISTRY").startswith("http://redpanda:")
        published = {str(port["target"]): port["published"] for port in service.get("ports", [])}
        env |= self._cluster_env | {
            "PATH": os.environ["PATH"],
            "HEADRACE_HOST": "127.0.0.1",
            "HEADRACE_PORT": published.get(env["HEADRACE_PORT"], ""),
            "HEADRACE_HEALTH_PORT": str(free_port()),
            "HEADRACE_AGENT_PORT": str(free_port()),
        }
        label = f"{len(self._headrace.processes)}-{name}"
        process = Process([HEADRACE, *service["command"]], env, mounts["/app"], label)
        self._headrace.processes.append(process)
        await process.ready()
        _, _, *probe = service["healthcheck"]["test"]
        process.is_healthy = lambda: (
            not subprocess.call([sys.executable, *probe], env=env, stderr=subprocess.DEVNULL)
        )
        process.reads_at = f"http://127.0.0.1:{env['HEADRACE_AGENT_PORT']}"
        await until(process.is_healthy, f"{name} to be healthy")
        return process


def test_the_defaults_are_safe(tmp_path):
    services = services_of(tmp_path, {})

    assert {name for name, service in services.items() if "build" in service} == set(Service)
    assert {port["host_ip"] for s in services.values() for port in s.get("ports", [])} == {"127.0.0.1"}
    assert services["ingest"]["environment"]["HEADRACE_TOKEN"] == ""
    assert "--unsafe-bypass-fsync=false" in services["redpanda"]["command"]
    assert "write_caching_default disabled" in services["redpanda-setup"]["command"][0]
    assert all("redpanda-setup" in services[name]["depends_on"] for name in Service)
    # Either would stop `--scale agent=3`.
    assert not {"ports", "container_name"} & services["agent"].keys()


async def test_its_services_lose_nothing_in_a_rolling_update_of_two_agents(headrace, model, cluster_env):
    def script(request):
        said = request.last_user_text.rpartition("\n")[2]
        if request.tool_results:
            return Reply(f"Saved {said}")
        return Reply(calls=[Call("write", {"path": f"{said}.txt", "content": said})])

    model.script = script
    (headrace.folder / "knowledge").mkdir()
    async with FakeTelegram() as telegram:
        chosen = {name: headrace.env[name] for name in ("HEADRACE_PORT", "HEADRACE_TOKEN")}
        dotenv = model.env | telegram.env | chosen | {"HEADRACE_KNOWLEDGE_MODEL": "none"}
        containers = Containers(headrace, services_of(headrace.folder, dotenv), cluster_env)
        agents = await asyncio.gather(*map(containers.start, ["agent", *Service]))
        agents = [process for process in agents if process.log_file.stem.endswith("agent")]
        assert not list(headrace.folder.glob("*-read-only/*")), "a service without a volume needs to write"

        async with headrace.log() as log:

            async def both_own_partitions():
                entries = [await log.decode(r) for r in await records(log, log.topics.control) if r.value]
                owners = [e.payload for e in entries if isinstance(e.payload, OwnerAnnounced)]
                return set({o.partition: o.url for o in owners}.values()) == {a.reads_at for a in agents}

            await until(both_own_partitions)

        async def keep_asking(chat):
            number = 0
            while not updated.is_set():
                assert await telegram.post(headrace.url, telegram.update(chat, f"m{chat}-{number}")) == 200
                number += 1
                await telegram.wait_for_texts(chat, number)
            return number

        updated = asyncio.Event()
        asking = asyncio.gather(*map(keep_asking, range(1, 7)))
        for old in agents:
            assert await old.stop() == 0
            assert not old.is_healthy()
            await containers.start("agent")
        updated.set()

        for chat, count in enumerate(await asking, start=1):
            assert telegram.texts(chat) == [f"Saved m{chat}-{number}" for number in range(count)]
            results = await headrace.events(f"/telegram/{chat}", "tool.finished")
            assert [result["payload"]["outcome"] for result in results] == ["ok"] * count
            assert len(list(headrace.folder.glob(f"agent/workspaces/*/m{chat}-*.txt"))) == count
