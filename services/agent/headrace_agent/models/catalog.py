"""Windows, prices and abilities, from the tables that litellm bundles.

Importing litellm takes seconds and hundreds of megabytes, and parsing its whole table tens of megabytes, so
each entry is found in the file and parsed alone.
"""

import importlib.util
import json
import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import orjson

MAX_ENTRY_BYTES = 64 * 1024
MAX_CACHED_MODELS = 256

_LEGEND_KEY = "sample_spec"
_LONG_CONTEXT_PRICE = re.compile(r"input_cost_per_token_above_(\d+)k_tokens")


@dataclass(frozen=True, slots=True)
class Prices:
    """US dollars per token, for requests of more than `above_tokens`."""

    above_tokens: int
    input: float
    cache_read: float
    cache_write: float
    output: float


@dataclass(frozen=True, slots=True)
class Facts:
    """The defaults describe a model that the table doesn't list: free, and assumed able."""

    provider: str = ""
    mode: str = "chat"
    is_alias: bool = False
    window_tokens: int | None = None
    sees_images: bool = True
    reasons: bool | None = None
    takes_temperature: bool = True
    prices: tuple[Prices, ...] = ()
    """The tier for the longest requests comes first."""

    def cost_usd(self, input_tokens: int, cache_reads: int, cache_writes: int, output_tokens: int) -> float:
        for tier in self.prices:
            if input_tokens > tier.above_tokens:
                return (
                    max(0, input_tokens - cache_reads - cache_writes) * tier.input
                    + cache_reads * tier.cache_read
                    + cache_writes * tier.cache_write
                    + output_tokens * tier.output
                )
        return 0.0


@lru_cache(MAX_CACHED_MODELS)
def facts_about(name: str) -> Facts:
    for key in _keys_for(name):
        entry = _read_entry(key)
        if alias_of := entry.get("alias_of"):
            entry = _read_entry(alias_of)
        if "litellm_provider" in entry and key != _LEGEND_KEY:
            return Facts(
                provider=entry["litellm_provider"],
                mode=entry.get("mode", "chat"),
                is_alias=bool(alias_of),
                window_tokens=int(entry.get("max_input_tokens") or 0) or None,
                sees_images=entry.get("supports_vision", "image" in entry.get("supported_modalities", ())),
                reasons=entry.get("supports_reasoning", False),
                takes_temperature=entry.get("supports_sampling_params", True),
                prices=tuple(sorted(_prices(entry), key=lambda tier: -tier.above_tokens)),
            )
    return Facts()


@cache
def provider_names() -> frozenset[str]:
    return frozenset(
        orjson.loads(_bundled("provider_endpoints_support_backup.json").read_bytes())["providers"]
    )


def _keys_for(name: str) -> Iterator[str]:
    """`openrouter/openai/gpt-4o`, then `openai/gpt-4o`, then `gpt-4o`: a gateway sells its makers' models."""
    while name:
        yield name
        if name.startswith("claude") and "." in name:
            yield name.replace(".", "-")
        name = name.partition("/")[2]


def _bundled(file: str) -> Path:
    package = importlib.util.find_spec("litellm")
    assert package
    assert package.origin
    return Path(package.origin).with_name(file)


def _read_entry(key: str) -> dict[str, Any]:
    opening = json.dumps(key).encode() + b": {"
    with (
        _bundled("model_prices_and_context_window_backup.json").open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as table,
    ):
        if (found := table.find(opening)) < 0:
            return {}
        start = found + len(opening) - 1
        text = table[start : start + MAX_ENTRY_BYTES].decode(errors="replace")
    entry: dict[str, Any] = json.JSONDecoder().raw_decode(text)[0]
    return entry


def _prices(entry: dict[str, Any]) -> Iterator[Prices]:
    for change in entry.get("scheduled_pricing", ()):
        if datetime.fromisoformat(change["effective_at"]) <= datetime.now(UTC):
            entry = entry | change
    if tiers := [tier for tier in entry.get("tiered_pricing", ()) if "range" in tier]:
        yield from (_tier(tier, int(tier["range"][0])) for tier in tiers)
        return
    yield _tier(entry, 0)
    for field in entry:
        if match := _LONG_CONTEXT_PRICE.fullmatch(field):
            yield _tier(entry, int(match[1]) * 1000, suffix=f"_above_{match[1]}k_tokens")


def _tier(entry: dict[str, Any], above_tokens: int, suffix: str = "") -> Prices:
    def price(field: str) -> float:
        return float(entry.get(field + suffix) or entry.get(field) or 0)

    plain = price("input_cost_per_token")
    return Prices(
        above_tokens,
        input=plain,
        cache_read=price("cache_read_input_token_cost") or plain,
        cache_write=price("cache_creation_input_token_cost") or plain,
        output=price("output_cost_per_token"),
    )
