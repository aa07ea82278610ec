"""`[tools.policy]`: which calls run, which wait for the owner, and which are refused."""

from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from headrace_agent.tools.definition import Policy


def chosen_policy(rules: Mapping[str, Policy], name: str) -> Policy | None:
    """The rule with this very name, or else the longest pattern that matches it."""
    if not rules or name in rules:
        return rules.get(name)
    pattern = max((pattern for pattern in rules if fnmatchcase(name, pattern)), key=len, default=None)
    return None if pattern is None else rules[pattern]


def stray_rules(rules: Iterable[str], tools: Collection[str]) -> list[str]:
    """Those that match no tool. A misspelt `deny` would otherwise leave its tool allowed."""
    return [rule for rule in rules if not any(fnmatchcase(name, rule) for name in tools)]
