"""What `headrace doctor` reports. A service adds its checks under the entry point `headrace.checks`."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Literal

from headrace.config import Config
from headrace.errors import HeadraceError
from headrace.settings import Settings

CHECK_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    fix: str = ""


@dataclass(frozen=True)
class Patient:
    settings: Settings
    config: Config
    may_call_models: bool


async def attempt(subject: str, check: Awaitable[Finding], fix: str) -> Finding:
    """The check's finding, or why it could not be made."""
    try:
        async with asyncio.timeout(CHECK_TIMEOUT_SECONDS):
            return await check
    except TimeoutError:
        return Finding(subject, "failed", f"no answer in {CHECK_TIMEOUT_SECONDS} s", fix)
    except (HeadraceError, OSError) as error:
        return Finding(subject, "failed", str(error), fix)
