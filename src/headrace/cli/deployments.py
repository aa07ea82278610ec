"""Lists what events have deployed."""

import json
from typing import Annotated

from typer import Option

from headrace.cli.api import Api
from headrace.cli.display import plain
from headrace.cli.sessions import AsJson


def deployments(
    secrets: Annotated[bool, Option("--secrets", help="Show each webhook's secret.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the processors, named agents and webhooks that events have deployed."""
    listed = Api().call("GET", "/deployments", secrets=secrets)["deployments"]
    if as_json:
        print(json.dumps(listed))
        return
    for item in listed:
        facts = (
            item["type"].removesuffix(".configured"),
            item["name"],
            item["path"] + (" and below" if item.get("subtree") else ""),
            item["home"] != item["path"] and f"from {item['home']}",
            item.get("url"),
            item.get("secret"),
            item["paused"] and f"paused: {item['paused']}",
        )
        print(plain("  ".join(filter(None, facts))))
