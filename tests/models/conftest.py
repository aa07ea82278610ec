import os
import warnings
from contextlib import AsyncExitStack

import pytest

from headrace_agent.models import Models, ModelSettings
from headrace_agent.models.providers import PROVIDERS
from tests.fakes.model import FakeModel
from tests.models.support import Rig


@pytest.fixture(autouse=True)
def quiet_litellm():
    """litellm silences these as it is imported, but pytest resets the filters for each test."""
    warnings.filterwarnings("ignore", ".*(`ReadOnly` qualifier|attribute on the instance is deprecated)")


@pytest.fixture(autouse=True)
def no_real_providers(monkeypatch):
    for provider in PROVIDERS.values():
        for variable in provider.key_variables + provider.url_variables:
            monkeypatch.delenv(variable, raising=False)
    for variable in [name for name in os.environ if name.startswith("HEADRACE_")]:
        monkeypatch.delenv(variable)


@pytest.fixture
async def start(monkeypatch):
    """Starts a Rig. The path `litellm` is OpenAI's format sent through litellm."""
    async with AsyncExitStack() as stack:

        async def start(path="openai", *, name=None, env=lambda fake: fake.env, **settings):
            provider = "openai" if path == "litellm" else path
            fake = await stack.enter_async_context(FakeModel(provider=provider, name=name))
            for variable, value in env(fake).items():
                monkeypatch.setenv(variable, value)
            models = Models(ModelSettings(always_litellm=path == "litellm", **settings), [fake.name])
            return Rig(fake, await stack.enter_async_context(models))

        yield start


@pytest.fixture(params=["openai", "litellm", "responses", "anthropic", "google"])
def path(request):
    return request.param


@pytest.fixture
async def rig(start, path):
    return await start(path)
