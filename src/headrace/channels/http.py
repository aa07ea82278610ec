"""Calls to chat platforms. No error from here holds a URL, since Telegram's hold the token."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.request import getproxies, proxy_bypass

import aiohttp
import orjson
from yarl import URL

from headrace.channels.errors import PermanentError, TransientError

CALL_TIMEOUT_SECONDS = 30
TRANSFER_TIMEOUT_SECONDS = 180
CONNECT_TIMEOUT_SECONDS = 10
MAX_CONNECTIONS = 512
MAX_RESPONSE_BYTES = 20 * 2**20
MAX_RETRY_AFTER_SECONDS = 24 * 3600

_JSON_HEADERS = {"Content-Type": "application/json; charset=utf-8"}


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    def json(self) -> dict[str, Any]:
        """Empty unless the body is a JSON object, which a proxy's error page is not."""
        try:
            value = orjson.loads(self.body)
        except orjson.JSONDecodeError:
            return {}
        return value if isinstance(value, dict) else {}

    def raise_if_busy(self, reason: str, retry_after: object = None) -> None:
        """Raise TransientError for a 429 or a 5xx. `retry_after` overrides the header."""
        if self.status in (408, 429) or self.status >= 500:
            seconds = _seconds(self.headers.get("Retry-After") if retry_after is None else retry_after)
            raise TransientError(reason, retry_after_seconds=seconds)


class Http:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=MAX_CONNECTIONS), cookie_jar=aiohttp.DummyCookieJar()
        )

    async def request(
        self,
        method: str,
        url: URL,
        *,
        json: Mapping[str, Any] | None = None,
        data: aiohttp.FormData | Mapping[str, str] | bytes | None = None,
        headers: Mapping[str, str] | None = None,
        timeout_seconds: float = CALL_TIMEOUT_SECONDS,
    ) -> Response:
        """Returns whatever the server answered. Raises a ChannelError if there is no whole answer."""
        if json is not None:
            data, headers = orjson.dumps(json), {**_JSON_HEADERS, **(headers or {})}
        try:
            async with self._session.request(
                method,
                url,
                data=data,
                headers=headers,
                allow_redirects=False,
                proxy=_proxy_for(url.scheme, url.host),
                timeout=_timeout(timeout_seconds),
            ) as response:
                return Response(response.status, response.headers, await _read_bounded(response))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise TransientError(f"can't connect to {url.host} ({type(error).__name__})") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            reason = f"no answer from {url.host} ({type(error).__name__})"
            raise TransientError(reason, outcome_unknown=True) from None

    async def download(self, url: URL, headers: Mapping[str, str] | None = None) -> bytes:
        response = await self.request("GET", url, headers=headers, timeout_seconds=TRANSFER_TIMEOUT_SECONDS)
        if response.status != 200:
            reason = f"{url.host} answered {response.status} for the file"
            response.raise_if_busy(reason)
            raise PermanentError(reason)
        return response.body

    async def websocket(self, url: URL, ping_seconds: float) -> aiohttp.ClientWebSocketResponse:
        try:
            proxy = _proxy_for(url.scheme, url.host)
            return await self._session.ws_connect(url, heartbeat=ping_seconds, proxy=proxy)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise TransientError(f"can't open a socket to {url.host} ({type(error).__name__})") from None

    async def close(self) -> None:
        await self._session.close()


async def _read_bounded(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    while chunk := await response.content.readany():
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            raise PermanentError(f"the download is larger than {MAX_RESPONSE_BYTES // 2**20} MB")
    return bytes(body)


@lru_cache
def _timeout(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=seconds, connect=CONNECT_TIMEOUT_SECONDS)


@lru_cache
def _proxy_for(scheme: str, host: str | None) -> str | None:
    # aiohttp's `trust_env` would look this up in a thread for every request.
    is_direct = scheme not in ("https", "wss") or proxy_bypass(host or "")
    return None if is_direct else getproxies().get("https")


def _seconds(value: object) -> float | None:
    try:
        seconds = float(str(value))
    except ValueError:
        return None
    return min(seconds, MAX_RETRY_AFTER_SECONDS) if math.isfinite(seconds) and seconds > 0 else None
