"""Tests in one module share their fakes and services, and each uses chats of its own."""

import itertools
import secrets
from collections.abc import AsyncIterator

import pytest
import pytest_asyncio

from tests.channels.rig import Rig, running
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram

_chats = itertools.count(1000, 1000)


@pytest.fixture
def chat() -> int:
    """A chat id that no other test uses. The 999 after it are free too."""
    return next(_chats)


@pytest.fixture(scope="module")
def module_cluster_env(kafka) -> dict[str, str]:
    return kafka.env | {"HEADRACE_TOPIC_PREFIX": f"test-{secrets.token_hex(4)}", "HEADRACE_PARTITIONS": "2"}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def telegram() -> AsyncIterator[FakeTelegram]:
    async with FakeTelegram() as fake:
        yield fake


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def slack() -> AsyncIterator[FakeSlack]:
    async with FakeSlack() as fake:
        yield fake


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def rig(module_cluster_env, telegram, slack) -> AsyncIterator[Rig]:
    async with running(module_cluster_env | telegram.env | slack.env, "ingest", "reply", "acks") as rig:
        yield rig
