"""Blocking work, off the event loop.

Each call gets a thread of its own: in a shared pool, a few calls that hang would starve every session (G7).
"""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import ParamSpec, TypeVar

from headrace.tools import RetryLater

_P = ParamSpec("_P")
_T = TypeVar("_T")


async def in_thread(function: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
    outcome: Future[_T] = Future()

    def work() -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            outcome.set_result(function(*args, **kwargs))
        except StopIteration:
            # An asyncio future refuses this one, and its waiter would never wake.
            outcome.set_exception(RuntimeError("StopIteration"))
        except BaseException as error:
            outcome.set_exception(error)

    # A daemon, so that a call that never returns can't hold up the worker's exit.
    thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), name="tool", daemon=True)
    try:
        thread.start()
    except RuntimeError:
        raise RetryLater("The worker is out of threads.") from None
    return await asyncio.wrap_future(outcome)
