"""From a model's name to where its calls go and what its requests must look like."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from headrace.errors import HeadraceError
from headrace.redaction import protect
from headrace_agent.models.catalog import Facts, facts_about, provider_names
from headrace_agent.models.providers import PROVIDERS, Provider
from headrace_agent.models.settings import ModelSettings

DEMO = "demo"
MAX_NAME_CHARS = 300

_NAME = re.compile(rf"[\w@~][\w.:@~+=/-]{{0,{MAX_NAME_CHARS}}}(?<!/)", re.ASCII)
_MISTRAL_FAMILY = re.compile(r"[a-z]stral|[ix]xtral", re.IGNORECASE)
_PLAIN_CALL_ID = re.compile(r"[\w.:-]{1,40}", re.ASCII)
_CLAUDE_CALL_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_MISTRAL_CALL_ID = re.compile(r"[A-Za-z0-9]{9}")


@dataclass(frozen=True, slots=True, eq=False)
class Route:
    name: str
    provider: str
    model_id: str
    """The name that the provider knows."""
    facts: Facts
    direct_url: str
    """The base of a chat completions API. Empty if calls go through litellm."""
    has_custom_url: bool
    uses_openai_responses: bool
    key: str = field(repr=False)
    is_claude: bool
    """Claude needs cache marks and tools beside past calls, and takes images in tool results."""
    roles_alternate: bool
    demands_reasoning: bool
    """Every past tool call must come with `reasoning_content`, even another model's."""
    call_id: re.Pattern[str]


def choose_models(settings: ModelSettings) -> tuple[str, ...]:
    """The primary model, then its fallbacks."""
    chosen = [("HEADRACE_MODEL", settings.model or _default_model())]
    chosen += [("HEADRACE_FALLBACK_MODELS", name) for name in settings.fallback_models]
    for variable, name in chosen:
        try:
            check_model(name)
        except HeadraceError as error:
            raise HeadraceError(f"{variable}: {error}") from None
    return tuple(dict.fromkeys(name for _, name in chosen))


def check_model(name: str) -> None:
    """Raise HeadraceError for a model that plainly can't answer. Unlisted models pass, since tables lag."""
    if name != DEMO and (mode := find_route(name).facts.mode) not in ("chat", "responses", "completion"):
        raise HeadraceError(f"{name} is for {mode.replace('_', ' ')}, not for chat")


def find_route(name: str, always_litellm: bool = False, *, must_be_callable: bool = True) -> Route:
    provider_name, model_id = _split(name)
    facts = facts_about(name)
    url = custom_url = key = ""
    if provider := PROVIDERS.get(provider_name):
        key, custom_url = provider.key(), provider.custom_url()
        if must_be_callable:
            _check_access(name, provider, key, custom_url)
        protect(key)
        if provider.speaks_chat_completions:
            url = (custom_url or provider.url).rstrip("/").removesuffix("/chat/completions")
    if provider_name == "xai" and url and not urlsplit(url).path:
        url += "/v1"  # XAI_API_BASE is usually written without it.
    is_claude = "claude" in model_id.lower() and provider_name not in ("openai", "hosted_vllm", "lm_studio")
    is_claude = is_claude or provider_name == "anthropic"
    is_mistral = provider_name == "mistral" or bool(_MISTRAL_FAMILY.search(model_id))
    # OpenAI's reasoning models take tools, and keep their reasoning, only on the Responses API.
    on_openai = (urlsplit(url).hostname or "").endswith("api.openai.com")
    needs_responses = (
        facts.mode == "responses" or model_id.startswith("responses/") or (on_openai and facts.reasons)
    )
    needs_litellm = (
        always_litellm or needs_responses or is_claude or facts.is_alias or facts.mode == "completion"
    )
    return Route(
        name=name,
        provider=provider_name,
        model_id=model_id,
        facts=facts,
        direct_url="" if needs_litellm else url,
        has_custom_url=bool(custom_url),
        uses_openai_responses=provider_name == "openai" and bool(needs_responses),
        key=key,
        is_claude=is_claude,
        roles_alternate=is_mistral or "gemma" in model_id.lower(),
        demands_reasoning=provider_name in ("deepseek", "moonshot") and facts.reasons is not False,
        call_id=_CLAUDE_CALL_ID if is_claude else _MISTRAL_CALL_ID if is_mistral else _PLAIN_CALL_ID,
    )


def _default_model() -> str:
    for name, provider in PROVIDERS.items():
        if provider.default_model and provider.key():
            return f"{name}/{provider.default_model}"
    return DEMO


def _split(name: str) -> tuple[str, str]:
    if _NAME.fullmatch(name):
        prefix, _, model_id = name.partition("/")
        if model_id and (prefix in PROVIDERS or prefix in provider_names()):
            return prefix, model_id
        if not model_id and (provider := facts_about(name).provider):
            return provider, name
    raise HeadraceError(
        f"unknown model {name[:MAX_NAME_CHARS]!r}; write provider/model, such as "
        f"anthropic/{PROVIDERS['anthropic'].default_model}, or openai/NAME for a server at OPENAI_BASE_URL"
    )


def _check_access(name: str, provider: Provider, key: str, custom_url: str) -> None:
    if custom_url:
        if not _is_web_address(custom_url):
            variables = " or ".join(provider.url_variables)
            raise HeadraceError(f"{variables} must be a URL that starts with http:// or https://")
    elif provider.speaks_chat_completions and not provider.url:
        raise HeadraceError(f"{name} needs {provider.url_variables[0]}")
    elif not key:
        raise HeadraceError(f"{name} needs {provider.key_variables[0]}")
    if not (key.isascii() and key.isprintable()):
        raise HeadraceError(f"{provider.key_variables[0]} holds a character that no key has; copy it again")


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
