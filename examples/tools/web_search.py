"""Web search as a Python tool, on Brave's search API."""

import os
from typing import Annotated

import httpx
from pydantic import Field

from headrace.tools import RetryLater, ToolContext, ToolError, tool

SEARCH_URL = os.environ.get("BRAVE_SEARCH_URL", "https://api.search.brave.com/res/v1/web/search")


@tool(read_only=True, secrets=("BRAVE_API_KEY",), timeout_seconds=20)
def web_search(context: ToolContext, query: str, count: Annotated[int, Field(ge=1, le=20)] = 5) -> str:
    """Search the web. Use web_fetch to read a result."""
    headers = {"X-Subscription-Token": context.secrets["BRAVE_API_KEY"]}
    response = httpx.get(SEARCH_URL, params={"q": query, "count": count}, headers=headers)
    if response.status_code == 429:
        raise RetryLater("The search service is busy.", after_seconds=1)
    if response.is_error:
        raise ToolError(f"The search service answered {response.status_code}.")
    hits = response.json().get("web", {}).get("results", [])
    return "\n\n".join(f"{hit['title']}\n{hit['url']}\n{hit.get('description', '')}" for hit in hits)
