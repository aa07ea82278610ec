"""JSON at orjson's speed, with the standard library for the broken text that orjson refuses."""

import json
from typing import Any

import orjson

Json = dict[str, Any]


def encode(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:
        return mended(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def decode(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except ValueError:
        return json.loads(data.decode("utf-8-sig", "replace"), strict=False)


def mended(text: str) -> str:
    """Join UTF-16 surrogate pairs and replace lone halves, which no event could store."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
