"""Lists what events have deployed."""

from typing import Annotated, Any

from typer import Option

from headrace.cli.api import Api
from headrace.cli.display import AsJson, show


def deployments(
    secrets: Annotated[bool, Option("--secrets", help="Show each webhook's secret.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the processors, named agents and webhooks that events have deployed."""
    listed = Api().call("GET", "/deployments", secrets=secrets)["deployments"]
    show(listed, map(_line, listed), as_json)


def _line(item: dict[str, Any]) -> str:
    facts = (
        item["type"].removesuffix(".configured"),
        item["name"],
        item["path"] + (" and below" if item.get("subtree") else ""),
        item["home"] != item["path"] and f"from {item['home']}",
        item.get("url"),
        item.get("secret"),
        item["paused"] and f"paused: {item['paused']}",
    )
    return "  ".join(filter(None, facts))
