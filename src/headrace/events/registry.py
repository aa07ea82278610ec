"""An outside schema registry."""

import json

import httpx
from pydantic import HttpUrl

from headrace.errors import HeadraceError
from headrace.events import catalog

TIMEOUT_SECONDS = 10
MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"


async def register_schemas(url: HttpUrl) -> dict[str, int]:
    """Register every bundled schema under its record's name. Returns the ids by fingerprint."""
    ids = {}
    where = f"HEADRACE_SCHEMA_REGISTRY ({url.host}:{url.port})"
    headers = {"Content-Type": MEDIA_TYPE}
    async with httpx.AsyncClient(base_url=str(url), headers=headers, timeout=TIMEOUT_SECONDS) as client:
        for version in catalog.bundled():
            try:
                response = await client.post(
                    f"subjects/{version.subject}/versions", json={"schema": json.dumps(version.schema)}
                )
                ids[version.fingerprint] = int(response.raise_for_status().json()["id"])
            except httpx.TransportError as error:
                raise HeadraceError(f"can't reach {where}: {error or type(error).__name__}") from None
            except (httpx.HTTPStatusError, ValueError, KeyError):
                answer = f"{response.status_code} {' '.join(response.text.split())[:200]}"
                raise HeadraceError(f"{where} did not register {version.subject}: {answer}") from None
    return ids
