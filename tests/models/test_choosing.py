"""Names, defaults, routes, windows and prices."""

import asyncio
import os
import sys

import pytest

from headrace.errors import HeadraceError
from headrace_agent.models import Models, ModelSettings, check_model, choose_models
from headrace_agent.models.catalog import facts_about
from headrace_agent.models.client import DEFAULT_WINDOW_TOKENS
from headrace_agent.models.providers import PROVIDERS
from headrace_agent.models.routes import find_route
from tests.fakes.model import FakeModel


def test_without_a_key_the_demo_model_is_chosen():
    assert choose_models(ModelSettings()) == ("demo",)


@pytest.mark.parametrize("provider", [name for name in PROVIDERS if PROVIDERS[name].default_model])
def test_each_key_chooses_a_model_that_litellm_lists(monkeypatch, provider):
    monkeypatch.setenv(PROVIDERS[provider].key_variables[0], "key")
    (name,) = choose_models(ModelSettings())
    facts = facts_about(name)
    assert facts.provider == provider
    assert facts.window_tokens > 100_000
    assert facts.cost_usd(1, 0, 0, 1) > 0


def test_fallbacks_follow_in_order_without_repeats(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    monkeypatch.setenv("HEADRACE_MODEL", "gpt-4o")
    monkeypatch.setenv("HEADRACE_FALLBACK_MODELS", "ollama_chat/qwen3:8b, gpt-4o,openai/unreleased")
    assert choose_models(ModelSettings()) == ("gpt-4o", "ollama_chat/qwen3:8b", "openai/unreleased")


def test_a_bad_fallback_names_its_setting():
    with pytest.raises(HeadraceError, match=r"^HEADRACE_FALLBACK_MODELS: gemini/x needs GEMINI_API_KEY$"):
        choose_models(ModelSettings(fallback_models=("gemini/x",)))


@pytest.mark.parametrize(
    ("name", "env", "complaint"),
    [
        *((name, {}, "unknown model") for name in ("", "gpt4", "opnai/gpt-4o", "openai/", "a\nb", "x" * 999)),
        ("sample_spec", {}, "unknown model"),
        ("claude-haiku-4-5", {}, "needs ANTHROPIC_API_KEY"),
        ("hosted_vllm/qwen", {}, "needs HOSTED_VLLM_API_BASE"),
        ("openai/local", {"OPENAI_BASE_URL": "localhost:8080"}, "must be a URL"),
        ("openai/local", {"OPENAI_BASE_URL": "http://localhost:port"}, "must be a URL"),
        ("gpt-4o", {"OPENAI_API_KEY": "sk-abc…"}, "copy it again"),
        ("text-embedding-3-small", {"OPENAI_API_KEY": "key"}, "not for chat"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_model_that_cannot_work_is_refused_in_one_line(monkeypatch, name, env, complaint):
    for variable, value in env.items():
        monkeypatch.setenv(variable, value)
    with pytest.raises(HeadraceError, match=complaint) as raised:
        check_model(name)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("openai/gpt-4o", "https://api.openai.com/v1"),
        ("openai/gpt-6.2-sol", ""),
        ("openai/gpt-5.5-pro", ""),
        ("openrouter/openai/gpt-6.2-sol", "https://openrouter.ai/api/v1"),
        ("openrouter/anthropic/claude-sonnet-5.5", ""),
        ("bedrock/amazon.nova-pro-v1:0", ""),
    ],
)
def test_only_plain_chat_completions_skip_litellm(monkeypatch, name, url):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    monkeypatch.setenv("OPENROUTER_API_KEY", "key")
    assert find_route(name).direct_url == url
    assert not find_route(name, always_litellm=True).direct_url


def test_windows_come_from_the_table_the_setting_or_the_default():
    window = Models(ModelSettings()).window_tokens
    assert window("openai/gpt-4o") == 128_000
    assert window("claude-sonnet-latest") == window("openrouter/anthropic/claude-sonnet-5.5") >= 200_000
    assert window("openai/local") == window("demo") == DEFAULT_WINDOW_TOKENS
    assert Models(ModelSettings(context_tokens=8000)).window_tokens("openai/gpt-4o") == 8000


def test_long_requests_cost_more_per_token():
    cost_usd = facts_about("openai/gpt-6.2-sol").cost_usd
    assert cost_usd(400_000, 0, 0, 0) == pytest.approx(4 * cost_usd(200_000, 0, 0, 0))


LAZY_IMPORT = """
import asyncio, os, sys, threading
from headrace_agent.core.request import Prompt, Request, UserMessage
from headrace_agent.models import Models, ModelSettings

def watch(event, arguments):
    if event == "import" and arguments[0].startswith("litellm."):
        importers.append(threading.current_thread())
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        os._exit(3)

async def main():
    async with Models(ModelSettings(), ["demo", "openai/gpt-4o"]) as models:
        for name in ("openai/gpt-4o", "anthropic/claude-haiku-4-5"):
            models.window_tokens(name)
            assert "litellm" not in sys.modules
            await models.answer(Request(name, Prompt(""), "", (UserMessage("Hi"),)), print)
    assert importers[0] is not threading.main_thread()
    assert "FROM_DOTENV" not in os.environ

importers = []
sys.addaudithook(watch)
asyncio.run(main())
"""


async def test_litellm_is_imported_only_when_needed_off_the_loop_and_offline(tmp_path):
    (tmp_path / ".env").write_text("FROM_DOTENV=1")
    async with FakeModel() as openai, FakeModel(provider="anthropic") as anthropic:
        env = {"PATH": os.environ["PATH"], **openai.env, **anthropic.env}
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", LAZY_IMPORT, env=env, cwd=tmp_path
        )
        assert await process.wait() == 0
