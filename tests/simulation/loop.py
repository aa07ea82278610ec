"""An event loop on a virtual clock, whose processes can be frozen and killed."""

import asyncio
import heapq
from contextvars import ContextVar, copy_context

EPOCH_MS = 1_800_000_000_000


class Process:
    def __init__(self, name):
        self.name = name
        self.is_alive = True
        self.parked = None
        """While frozen, the callbacks that came due."""
        self.tasks = []
        self.context = copy_context()
        self.context.run(PROCESS.set, self)

    def spawn(self, work):
        return self.context.run(asyncio.get_running_loop().create_task, work)

    def freeze(self):
        if self.is_alive and self.parked is None:
            self.parked = []

    def thaw(self):
        parked, self.parked = self.parked or [], None
        asyncio.get_running_loop()._ready.extend(parked)

    def kill(self):
        """Its tasks still unwind, but `must_be_alive` keeps them from touching anything."""
        self.is_alive = False
        self.thaw()
        for task in self.tasks:
            task.cancel()


PROCESS = ContextVar("process", default=None)


def must_be_alive():
    process = PROCESS.get()
    if process and not process.is_alive:
        raise asyncio.CancelledError
    return process


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._now = 0.0
        self.set_task_factory(_owned_task)

    def time(self):
        return self._now

    def time_ns(self):
        return EPOCH_MS * 1_000_000 + round(self._now * 1e9)

    def _write_to_self(self):
        pass

    def _run_once(self):
        ready, scheduled = self._ready, self._scheduled
        while not ready:
            timer = heapq.heappop(scheduled)
            timer._scheduled = False
            if not timer._cancelled:
                self._now = max(self._now, timer._when)
                ready.append(timer)
        for _ in range(len(ready)):
            handle = ready.popleft()
            if handle._cancelled:
                continue
            process = handle._context.get(PROCESS)
            if process and process.parked is not None:
                process.parked.append(handle)
            else:
                handle._run()


def _owned_task(loop, work, **options):
    task = asyncio.Task(work, loop=loop, **options)
    if process := PROCESS.get():
        process.tasks.append(task)
        if not process.is_alive:
            task.cancel()
    return task
