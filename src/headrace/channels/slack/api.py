"""The Web API: calls, and what their failures mean."""

from collections.abc import Mapping
from typing import Any

from yarl import URL

from headrace.channels.errors import PermanentError, TransientError, Unreachable
from headrace.channels.http import CALL_TIMEOUT_SECONDS, TRANSFER_TIMEOUT_SECONDS, Http, Response
from headrace.events.delivery import File
from headrace.redaction import protect

_BUSY = ("ratelimited", "rate_limited", "service_unavailable", "request_timeout")
_PARTLY_DONE = ("internal_error", "fatal_error")
_UNREACHABLE = (
    "account_inactive",
    "channel_not_found",
    "invalid_auth",
    "is_archived",
    "messages_tab_disabled",
    "not_in_channel",
    "restricted_action",
    "token_revoked",
)


class WebApi:
    def __init__(self, http: Http, base_url: str, token: str) -> None:
        protect(token)
        self._http, self._base = http, URL(base_url)
        self._authorization = {"Authorization": f"Bearer {token}"}

    async def call(self, method: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        url = self._base / method
        return _result(await self._http.request("POST", url, json=arguments, headers=self._authorization))

    async def ask(
        self, method: str, arguments: Mapping[str, str], timeout_seconds: float = CALL_TIMEOUT_SECONDS
    ) -> dict[str, Any]:
        """For the methods that take a form and no JSON, which are most of those that read."""
        response = await self._http.request(
            "POST",
            self._base / method,
            data=arguments,
            headers=self._authorization,
            timeout_seconds=timeout_seconds,
        )
        return _result(response)

    async def download(self, file_id: str) -> bytes:
        file = (await self.ask("files.info", {"file": file_id}))["file"]
        url = URL(file.get("url_private_download") or file.get("url_private") or "")
        # A file can be a link to anywhere, and the request carries the bot's token.
        is_slack = url.scheme == "https" and (url.host or "").endswith(f".{self._base.host}")
        if not (is_slack or (url.absolute and url.origin() == self._base.origin())):
            raise PermanentError("the file is kept outside Slack")
        return await self._http.download(url, self._authorization)

    async def upload(self, file: File) -> str:
        """Returns the id of the file, which nobody sees until it is shared."""
        size = {"filename": file.name or "file", "length": str(len(file.data))}
        ticket = await self.ask("files.getUploadURLExternal", size)
        url = URL(ticket["upload_url"], encoded=True)
        response = await self._http.request(
            "POST", url, data=file.data, timeout_seconds=TRANSFER_TIMEOUT_SECONDS
        )
        if response.status != 200:
            reason = f"Slack answered {response.status} to the upload"
            response.raise_if_busy(reason)
            raise PermanentError(reason)
        return str(ticket["file_id"])


def _result(response: Response) -> dict[str, Any]:
    answer = response.json()
    if answer.get("ok"):
        return answer
    code = str(answer.get("error") or response.status)
    reason = f"Slack answered {code}" + (f" (needs {answer['needed']})" if "needed" in answer else "")
    response.raise_if_busy(reason)
    if code in _BUSY:
        response._replace(status=429).raise_if_busy(reason)
    if code in _PARTLY_DONE or code == "200":
        raise TransientError(reason, outcome_unknown=True)
    raise (Unreachable if code.startswith(_UNREACHABLE) else PermanentError)(reason)
