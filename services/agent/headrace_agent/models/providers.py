"""The providers that Headrace knows by name. litellm serves the others and checks their keys itself."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    key_variables: tuple[str, ...]
    url_variables: tuple[str, ...]
    default_model: str = ""
    url: str = ""
    speaks_chat_completions: bool = True

    def key(self) -> str:
        return _first_set(self.key_variables)

    def custom_url(self) -> str:
        return _first_set(self.url_variables)


def _first_set(variables: tuple[str, ...]) -> str:
    return next((value for name in variables if (value := os.environ.get(name, "").strip())), "")


# Without HEADRACE_MODEL, the first one that has a key and a default model is chosen.
PROVIDERS = {
    "anthropic": Provider(
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
        "claude-sonnet-5-5",
        speaks_chat_completions=False,
    ),
    "openai": Provider(
        ("OPENAI_API_KEY",),
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        "gpt-6.2-sol",
        "https://api.openai.com/v1",
    ),
    "gemini": Provider(
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ("GEMINI_API_BASE",),
        "gemini-3.8-flash",
        speaks_chat_completions=False,
    ),
    "openrouter": Provider(
        ("OPENROUTER_API_KEY",),
        ("OPENROUTER_API_BASE",),
        "openai/gpt-6.2-sol",
        "https://openrouter.ai/api/v1",
    ),
    "xai": Provider(("XAI_API_KEY",), ("XAI_API_BASE",), "grok-4.7", "https://api.x.ai/v1"),
    "deepseek": Provider(
        ("DEEPSEEK_API_KEY",), ("DEEPSEEK_API_BASE",), "deepseek-flash", "https://api.deepseek.com"
    ),
    "mistral": Provider(
        ("MISTRAL_API_KEY",), ("MISTRAL_API_BASE",), "mistral-large-latest", speaks_chat_completions=False
    ),
    "groq": Provider(
        ("GROQ_API_KEY",), ("GROQ_API_BASE",), "openai/gpt-oss-120b", "https://api.groq.com/openai/v1"
    ),
    "cerebras": Provider(
        ("CEREBRAS_API_KEY",), ("CEREBRAS_API_BASE",), "gpt-oss-120b", "https://api.cerebras.ai/v1"
    ),
    "together_ai": Provider(
        ("TOGETHERAI_API_KEY", "TOGETHER_API_KEY", "TOGETHER_AI_API_KEY"),
        ("TOGETHER_AI_API_BASE",),
        url="https://api.together.ai/v1",
    ),
    "moonshot": Provider(("MOONSHOT_API_KEY",), ("MOONSHOT_API_BASE",), url="https://api.moonshot.ai/v1"),
    "hosted_vllm": Provider(("HOSTED_VLLM_API_KEY",), ("HOSTED_VLLM_API_BASE",)),
    "lm_studio": Provider(("LM_STUDIO_API_KEY",), ("LM_STUDIO_API_BASE",)),
}
