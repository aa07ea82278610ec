"""The agent extends itself. Another user's session reaches only itself and its sub-agents (G10)."""

from dataclasses import replace
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from headrace.deployed.admission import refusal
from headrace.deployed.registry import Deployments, webhook_name
from headrace.deployed.sandbox import Sandbox
from headrace.errors import explain
from headrace.events.deployed import (
    AgentConfigured,
    Configured,
    Placed,
    ProcessorConfigured,
    WebhookConfigured,
)
from headrace.events.inputs import OWNER_SCOPE
from headrace.tools import ToolError, tool
from headrace_agent.session_tools.caller import CALLER, Caller
from headrace_agent.tools import Tool, function_tool

_KINDS: dict[str, tuple[type[Configured], str]] = {
    "processor": (ProcessorConfigured, "source"),
    "agent": (AgentConfigured, "prompt"),
    "webhook": (WebhookConfigured, "instructions"),
}


def deploy_tool(deployments: Deployments, sandbox: Sandbox) -> Tool:
    @tool(read_only=True)
    async def deploy(
        kind: Literal["processor", "agent", "webhook"], name: str, text: str = "", options: str = ""
    ) -> str:
        """Extend yourself with code, a named agent or a webhook. First call introspect("deploying")."""
        caller = CALLER.get()
        home = caller.runner.path
        if not caller.runner.journal.has_key(home, caller.key):
            configured = _within_rights(_configuration(kind, name, text, options), caller, deployments)
            if fault := await refusal(deployments, sandbox, home, configured):
                raise ToolError(f"Not deployed: {fault}")
            caller.append(configured)
            await caller.runner.journal.cleared_to_act()
            await deployments.taken_effect(home, configured, caller.key)
        if kind == "webhook" and text:
            url = f"/webhooks/{webhook_name(home, name)}"
            return f"Deployed at {url}. The owner gets its secret from `headrace deployments --secrets`."
        return "Deployed." if text else "Removed."

    return replace(function_tool(deploy), needs_approval=True)


def _configuration(kind: str, name: str, text: str, options: str) -> Configured:
    shape, text_field = _KINDS[kind]
    try:
        chosen = TypeAdapter(dict[str, Any]).validate_json(options.strip() or "{}")
        return shape.model_validate(
            chosen | {"name": name, text_field: text, "remove": not text}, extra="forbid"
        )
    except ValidationError as error:
        raise ToolError(f"Not deployed: {explain(error)}") from None


def _within_rights(configured: Configured, caller: Caller, deployments: Deployments) -> Configured:
    home, rules = caller.runner.path, caller.runner.rules
    earlier = deployments.find(home, configured)
    if earlier and earlier.record.provenance != "agent":
        raise ToolError(f"Not changed: {configured.name} was deployed by someone else.")
    if configured.remove and not earlier:
        raise ToolError(f"There is no {configured.name} to remove. To deploy it, give its text.")
    if isinstance(configured, Placed) and caller.session.scope != OWNER_SCOPE:
        is_itself = configured.path in ("", home) and not configured.subtree
        if not (is_itself or configured.path == f"{home}/sub"):
            raise ToolError(
                f"Not deployed: use this session without subtree, or the path {home}/sub with it."
            )
    if isinstance(configured, AgentConfigured):
        if configured.model and configured.model not in rules.other_models:
            raise ToolError(f"Not deployed: the models are {', '.join(dict.fromkeys(rules.other_models))}.")
        if lacking := sorted(set(configured.tools or ()) - rules.tools.keys()):
            raise ToolError(f"Not deployed: you can't give a tool that you lack: {', '.join(lacking)}.")
    return configured
