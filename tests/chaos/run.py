"""One chaos run: chats that each wait for their reply, and a fault amid every share of the turns."""

import asyncio
import json
import random
from collections import Counter
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import aiohttp

from tests.chaos import charging
from tests.chaos.brokers import start_brokers
from tests.chaos.faults import SESSION_TIMEOUT_SECONDS, Faults
from tests.chaos.outside import Outside
from tests.chaos.services import REPLICAS, Service
from tests.chaos.verdict import judge
from tests.support.deployment import Deployment, until

CHATS = 100
PARTITIONS = 6
POST_TIMEOUT_SECONDS = 6
MAX_STALL_SECONDS = 180
FAULTS_BETWEEN_LIVE_AUDITS = 10


class Run:
    def __init__(self, folder, turns, faults, seed):
        self._folder, self._turns, self._fault_count = folder, turns, faults
        self._random = random.Random(seed)
        self._outside = Outside(self._random)
        self._orders = asyncio.Queue()
        self._chats_by_order = {}
        self._counts = Counter()

    async def counts(self):
        async with AsyncExitStack() as stack:
            await self._deploy(stack)
            faults = Faults(self._random, [*self._nodes, *self._services], self._outside)
            async with asyncio.TaskGroup() as tasks:
                background = [tasks.create_task(self._chat(chat)) for chat in range(1, CHATS + 1)]
                background += [tasks.create_task(service.keep_alive()) for service in self._services]
                await self._storm(faults, tasks)
                await self._answers(self._turns)
                await self._last_audit()
                for task in background:
                    task.cancel()
        charges = (self._folder / charging.CHARGES).read_text()
        counts = judge(self._chats_by_order, self._outside, charges, faults.strikes)
        counts["turns not sent, because replies had stalled"] = self._turns - counts["turns"]
        counts.update(self._counts)
        counts.update(f"faults: {strike.what} of {strike.kind}" for strike in faults.strikes)
        counts["faults"] = len(faults.strikes)
        exits = [line for service in self._services for line in service.own_exits]
        counts["processes that exited by themselves"] = len(exits)
        print(*exits, *set(self._outside.notices), sep="\n")
        return counts

    async def _deploy(self, stack):
        self._nodes, env = await start_brokers(self._folder, stack)
        self._telegram = await stack.enter_async_context(self._outside.chat_for("ingest"))
        env |= self._telegram.env | {
            "HEADRACE_PARTITIONS": str(PARTITIONS),
            "HEADRACE_SESSION_TIMEOUT_SECONDS": str(SESSION_TIMEOUT_SECONDS),
            "HEADRACE_LOG_LEVEL": "WARNING",
        }
        self._deployment = deployment = Deployment(self._folder, env)
        stack.callback(lambda: [process.kill() for process in deployment.processes])
        deployment.configure(f"[tools]\npython = [{json.dumps(f'{Path(charging.__file__)}:charge')}]\n")
        self._services = []
        for kind, replicas in REPLICAS.items():
            for name in (f"{kind}{number}" for number in range(1, replicas + 1)):
                fake = {"agent": self._outside.model_for, "reply": self._outside.chat_for}.get(kind)
                own = (await stack.enter_async_context(fake(name))).env if fake else {}
                self._services.append(Service(deployment, kind, name, own))
        for service in self._services:
            await service.start()
        for service in self._services:
            await service.ready()

    async def _storm(self, faults, tasks):
        released = 0
        for number in range(1, self._fault_count + 1):
            share = self._turns * number // self._fault_count - released
            for order in range(released, released + share):
                self._orders.put_nowait(order)
            if not await self._answers(released + int(share * self._random.uniform(0.05, 0.4))):
                return
            released += share
            if number % FAULTS_BETWEEN_LIVE_AUDITS == 1:
                tasks.create_task(self._live_audit())
            await faults.strike()

    async def _answers(self, wanted):
        """False if they stop coming."""
        loop, count, changed_at = asyncio.get_running_loop(), -1, 0
        while len(self._outside.told) < wanted:
            if count != len(self._outside.told):
                count, changed_at = len(self._outside.told), loop.time()
            if loop.time() - changed_at > MAX_STALL_SECONDS:
                return False
            await asyncio.sleep(0.005)
        return True

    async def _chat(self, chat):
        while True:
            order = await self._orders.get()
            self._chats_by_order[order] = chat
            update = self._telegram.update(chat, f"order {order}")
            while not await self._post(update):
                self._counts["webhooks sent again"] += 1
                await asyncio.sleep(0.2)
            await self._outside.answered[order].wait()

    async def _post(self, update):
        ingest = self._random.choice([service for service in self._services if service.kind == "ingest"])
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(POST_TIMEOUT_SECONDS):
                return await self._telegram.post(ingest.url, update) == 200
        return False

    async def _audit(self, *options):
        """None if Kafka was out of reach."""
        output = (await self._deployment.cli("audit", "--json", *options)).stdout
        return json.loads(output) if output else None

    async def _live_audit(self):
        if report := await self._audit():
            self._counts["audits during faults"] += 1
            self._count_violations(report)

    async def _last_audit(self):
        """The last receipts are still on their way."""
        reports = []

        async def is_clean():
            reports.extend(filter(None, [await self._audit("--settled")]))
            return reports and not reports[-1]["violation_count"]

        with suppress(AssertionError):
            await until(is_clean)
        self._count_violations(reports[-1])
        for name in ("events", "repeated_inputs", "dead_letters", "takeovers", "fenced_records"):
            self._counts[f"audit: {name.replace('_', ' ')}"] = reports[-1]["counts"][name]

    def _count_violations(self, report):
        self._counts["audit violations"] += report["violation_count"]
        for violation in report["violations"][:20]:
            print(violation)
