"""The team's own tools, on its shop's HTTP API at SHOP_URL."""

import os
from typing import Annotated, Any

import httpx
from pydantic import Field

from headrace.tools import RetryLater, ToolContext, ToolError, tool

# The pattern also keeps a model's text from changing the URL.
OrderNumber = Annotated[str, Field(pattern=r"^[A-Z]-[0-9]{1,10}$", description="Such as A-1001")]


@tool(read_only=True, secrets=("SHOP_TOKEN",))
def order_status(context: ToolContext, order: OrderNumber, email: str) -> dict[str, Any]:
    """Look up an order: its items, its total and where it is."""
    found = _call(context, "GET", f"orders/{order}")
    if not found or found["email"].casefold() != email.strip().casefold():
        raise ToolError("No order has that number and email address.")
    return {name: found[name] for name in ("status", "items", "total")}


# The shop takes each idempotency key once, so after a crash this can safely run again.
@tool(rerunnable=True, secrets=("SHOP_TOKEN",))
def refund_order(context: ToolContext, order: OrderNumber, email: str, reason: str) -> str:
    """Refund an order in full."""
    total = order_status(context, order, email)["total"]
    if _call(context, "POST", f"orders/{order}/refunds", {"reason": reason}) is None:
        raise ToolError("The shop can't refund that order.")
    return f"Refunded {total}."


def _call(context: ToolContext, method: str, route: str, body: Any = None) -> Any:
    headers = {
        "Authorization": f"Bearer {context.secrets['SHOP_TOKEN']}",
        "Idempotency-Key": context.idempotency_key,
    }
    try:
        response = httpx.request(method, f"{os.environ['SHOP_URL']}/{route}", json=body, headers=headers)
    except httpx.TransportError:
        raise RetryLater("The shop can't be reached.") from None
    if response.status_code == 429 or response.is_server_error:
        raise RetryLater("The shop is busy.")
    return None if response.status_code == 404 else response.raise_for_status().json()
