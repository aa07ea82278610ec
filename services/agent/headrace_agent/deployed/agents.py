"""Named agents that events have deployed. They lie over those of `headrace.toml`, and add no tool (G10)."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import NamedTuple

from headrace.deployed.registry import Deployments
from headrace.events.deployed import AgentConfigured
from headrace.paths import parent_of


class Overlay(NamedTuple):
    name: str
    prompt: str
    model: str
    tool_lists: tuple[tuple[str, ...], ...]

    def permits(self, tool: str) -> bool:
        return all(any(fnmatchcase(tool, pattern) for pattern in patterns) for patterns in self.tool_lists)


NO_OVERLAY = Overlay("", "", "", ())


class DeployedAgents:
    def __init__(self, deployments: Deployments) -> None:
        self._deployments = deployments
        self.on_change: Callable[[], None] = lambda: None
        self._sort()
        deployments.watchers.append(self._sort)

    def overlay(self, path: str) -> Overlay:
        """The nearest prompt and model win. A tool must be permitted by every agent that covers the path."""
        overlay = NO_OVERLAY
        if parent := parent_of(path):  # or delegating would be a way to the tools that the parent lacks
            overlay = overlay._replace(tool_lists=self.overlay(parent[0]).tool_lists)
        for deployment in self._farthest_first:
            if deployment.covers(path) and isinstance(agent := deployment.configured, AgentConfigured):
                tools = overlay.tool_lists + (() if agent.tools is None else (agent.tools,))
                overlay = Overlay(
                    agent.name, agent.prompt or overlay.prompt, agent.model or overlay.model, tools
                )
        return overlay

    def _sort(self) -> None:
        self._farthest_first = sorted(
            self._deployments.of(AgentConfigured),
            key=lambda agent: (len(agent.path), not agent.is_for_subtree, agent.record.time, agent.key),
        )
        self.on_change()
