"""What is checked before a deployment is appended, so that its author hears of a fault at once."""

from headrace.deployed.registry import Deployments
from headrace.deployed.sandbox import CodeFailed, Sandbox
from headrace.events.deployed import Configured, ProcessorConfigured


async def refusal(
    deployments: Deployments, sandbox: Sandbox, home: str, configured: Configured
) -> str | None:
    if isinstance(configured, ProcessorConfigured) and not configured.remove:
        if not configured.source.strip():
            return "source: it is empty; to remove the processor, set remove: true"
        try:
            await sandbox.describe(configured.source)
        except CodeFailed as failure:
            return f"source: {failure}"
    return deployments.lack_of_room(home, configured)
