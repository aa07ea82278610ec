"""What a session runs with: its named agent's prompt, tools and rules, narrowed by its role."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import orjson
from cachetools import LRUCache

from headrace.errors import HeadraceError
from headrace.events.plumbing import PromptStored
from headrace.paths import HEARTBEAT_PATH, parent_of
from headrace_agent.core.request import Prompt
from headrace_agent.core.rules import Rules, ToolRule
from headrace_agent.core.sizes import text_tokens
from headrace_agent.deployed.agents import NO_OVERLAY, DeployedAgents, Overlay
from headrace_agent.identity.agents import Agents, model_fault
from headrace_agent.identity.personas import READ_SKILL, Persona, Personas
from headrace_agent.models import Models
from headrace_agent.tools import Tool, Toolbox

MAX_PROMPT_BYTES = 800_000
MAX_CACHED_PROFILES = 1000
MAX_CACHED_PATHS = 10_000

logger = logging.getLogger(__name__)

Role = Literal["chat", "child", "check-in"]
_WITHHELD: dict[Role, tuple[str, ...]] = {
    "chat": (),
    "child": ("delegate_task", "deploy"),
    # Nobody reads the check-ins' session, so nothing may wait for an answer there, or wake it later.
    "check-in": (
        "delegate_task",
        "ask_user",
        "post",
        "schedule_task",
        "list_schedules",
        "cancel_schedule",
        "deploy",
    ),
}


@dataclass(frozen=True)
class Profile:
    name: str
    rules: Rules
    prompt: Prompt
    stored_prompt: PromptStored
    prompt_hash: str
    persona: Persona
    has_memory: bool


class Profiles:
    def __init__(
        self,
        agents: Agents,
        models: Models,
        toolbox: Toolbox,
        personas: Personas,
        deployed: DeployedAgents,
        revocations: Mapping[str, int],
    ) -> None:
        self._deployed, self._revocations = deployed, revocations
        self._agents, self._models, self._toolbox, self._personas = agents, models, toolbox, personas
        self._tools: Mapping[str, Tool] | None = None
        self._profiles: LRUCache[tuple[str, Role, Overlay], Profile] = LRUCache(MAX_CACHED_PROFILES)
        self._known = lru_cache(MAX_CACHED_PATHS)(self._find)
        deployed.on_change = self._known.cache_clear
        for name, section in agents.sections.items():
            toolbox.check_patterns(section.tools or (), f"agents.{name}.tools")
            self._build(name, "chat")

    def of(self, path: str) -> Profile:
        if self._tools is not self._toolbox.tools:  # an MCP server's tools have changed
            self._profiles.clear()
            self._known.cache_clear()
            self._tools = self._toolbox.tools
        profile = self._known(path)
        if profile.persona is self._personas[profile.name]:
            return profile
        self._known.cache_clear()
        return self._known(path)

    def rules_of(self, path: str) -> Rules:
        return self.of(path).rules

    def _find(self, path: str) -> Profile:
        name = self._agents.name_for(path)
        role: Role = "child" if parent_of(path) else "check-in" if path == HEARTBEAT_PATH else "chat"
        profile = self._profiles.get(key := (name, role, self._deployed.overlay(path)))
        if not profile or profile.persona is not self._personas[name]:
            self._profiles[key] = profile = self._build(*key)
        return profile

    def _build(self, name: str, role: Role, overlay: Overlay = NO_OVERLAY) -> Profile:
        section, persona = self._agents.sections[name], self._personas[name]
        tools = self._tools_for(name, role, overlay)
        has_skills = any(tool.name == READ_SKILL for tool in tools)
        system = f"{persona.system}\n\n{persona.skill_list}" if has_skills else persona.system
        system = f"{system}\n\n{overlay.prompt}" if overlay.prompt else system
        schemas = tuple(
            {"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools
        )
        stored = PromptStored(
            system=system,
            tools=orjson.dumps(schemas).decode(),
            parameters=orjson.dumps(section.parameters).decode(),
        )
        content = orjson.dumps(stored.model_dump())
        if len(content) > MAX_PROMPT_BYTES:
            raise HeadraceError(f"the prompt and tools of agent {name} are over {MAX_PROMPT_BYTES:,} bytes")
        rules = Rules(
            models=self._models_for(name, overlay),
            tools={
                t.name: ToolRule(
                    t.read_only, t.rerunnable, "ask" if self._toolbox.policy(t.name) == "ask" else "allow"
                )
                for t in tools
            },
            window_tokens=self._models.window_tokens,
            model_fault=model_fault,
            other_models=tuple(model for models in self._agents.models.values() for model in models),
            prompt_tokens=text_tokens(stored.system + stored.tools),
            limits=self._agents.limits,
            heartbeat=self._agents.heartbeat,
            revocations=self._revocations,
        )
        prompt = Prompt(system, schemas, section.parameters)
        return Profile(
            name, rules, prompt, stored, hashlib.sha256(content).hexdigest(), persona, section.memory
        )

    def _models_for(self, name: str, overlay: Overlay) -> tuple[str, ...]:
        models = self._agents.models[name]
        if overlay.model and (fault := model_fault(overlay.model)):
            logger.warning("the deployed agent %s keeps the usual model: %s", overlay.name, fault)
        elif overlay.model:
            models = tuple(dict.fromkeys((overlay.model, *models)))
        return models

    def _tools_for(self, name: str, role: Role, overlay: Overlay) -> list[Tool]:
        refused = ("deny", "ask") if role == "check-in" else ("deny",)
        return [
            tool
            for tool in self._toolbox.tools.values()
            if self._agents.sections[name].offers(tool.name)
            and overlay.permits(tool.name)
            and self._toolbox.policy(tool.name) not in refused
            and tool.name not in _WITHHELD[role]
            and (tool.name != READ_SKILL or self._personas[name].skill_files)
        ]
