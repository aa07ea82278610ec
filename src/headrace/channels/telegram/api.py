"""The Bot API: calls, and what their failures mean."""

from collections.abc import Mapping
from typing import Any

import aiohttp
import orjson
from yarl import URL

from headrace.channels.errors import PermanentError, TransientError, Unreachable
from headrace.channels.http import CALL_TIMEOUT_SECONDS, TRANSFER_TIMEOUT_SECONDS, Http, Response
from headrace.events.delivery import File
from headrace.redaction import protect


class Refused(PermanentError):
    """Telegram objects to something in the call, which a different call might avoid."""

    def __init__(self, reason: str, migrated_to: int | None) -> None:
        super().__init__(reason)
        self.migrated_to = migrated_to

    def says(self, *phrases: str) -> bool:
        return any(phrase in str(self).lower() for phrase in phrases)


class BotApi:
    def __init__(self, http: Http, base_url: str, token: str) -> None:
        protect(token)
        self._http = http
        self._methods = URL(base_url) / f"bot{token}"
        self._files = URL(base_url) / "file" / f"bot{token}"
        self._urls: dict[str, URL] = {}
        self._username = ""
        number, colon, _ = token.partition(":")
        self.bot_id = number if colon and number.isdigit() else "0"
        """The public half of the token."""

    async def call(
        self, method: str, arguments: Mapping[str, Any], timeout_seconds: float = CALL_TIMEOUT_SECONDS
    ) -> Any:
        url = self._urls.get(method) or self._urls.setdefault(method, self._methods / method)
        return _result(await self._http.request("POST", url, json=arguments, timeout_seconds=timeout_seconds))

    async def upload(self, method: str, arguments: Mapping[str, Any], field: str, file: File) -> Any:
        form = aiohttp.FormData(quote_fields=False)
        for name, value in arguments.items():
            form.add_field(name, value if isinstance(value, str) else orjson.dumps(value).decode())
        name = "".join(filter(str.isprintable, file.name)) or "file"
        form.add_field(field, file.data, filename=name, content_type="application/octet-stream")
        url = self._methods / method
        return _result(
            await self._http.request("POST", url, data=form, timeout_seconds=TRANSFER_TIMEOUT_SECONDS)
        )

    async def download(self, file_id: str) -> bytes:
        file_path = (await self.call("getFile", {"file_id": file_id})).get("file_path")
        if not file_path:
            raise PermanentError("Telegram no longer has the file")
        return await self._http.download(self._files / file_path.lstrip("/"))

    async def username(self, timeout_seconds: float = CALL_TIMEOUT_SECONDS) -> str:
        if not self._username:
            self._username = (await self.call("getMe", {}, timeout_seconds))["username"]
        return self._username


def _result(response: Response) -> Any:
    answer = response.json()
    if answer.get("ok"):
        return answer.get("result")
    reason = f"Telegram answered {response.status}: {answer.get('description', 'not a Bot API answer')}"
    parameters = answer.get("parameters") or {}
    response.raise_if_busy(reason, parameters.get("retry_after"))
    if response.status == 200:
        raise TransientError(reason, outcome_unknown=True)
    if response.status in (401, 404):
        raise Unreachable(f"{reason}; check HEADRACE_TELEGRAM_TOKEN")
    if response.status == 403 or "chat not found" in reason:
        raise Unreachable(reason)
    raise Refused(reason, parameters.get("migrate_to_chat_id"))
