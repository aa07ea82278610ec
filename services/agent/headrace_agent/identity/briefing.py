"""A session's private end of the system prompt: its user, its memory and its workspace's skills.

It changes only as a turn starts, and only if it must, so that providers' prompt caches keep hitting.
"""

from collections.abc import Iterator

from headrace.channels import Channels
from headrace.events.context import SessionBriefed
from headrace.events.inputs import OWNER_SCOPE
from headrace.paths import parent_of
from headrace.timezone import owner_timezone
from headrace_agent.core.sizes import BYTES_PER_TOKEN, clip
from headrace_agent.core.state import Session
from headrace_agent.core.transitions import current_turn
from headrace_agent.identity.folders import IDENTITY, SOUL, USER, Contents, Folders
from headrace_agent.identity.personas import Personas
from headrace_agent.identity.profiles import Profile, Profiles
from headrace_agent.identity.skills import listing
from headrace_agent.memory.reader import Memories
from headrace_agent.memory.views import NO_MEMORY, Excerpt, lines_of
from headrace_agent.scopes import ScopeView
from headrace_agent.tools import Workspaces

BRIEFING_WINDOW_SHARE = 0.25
MAX_LISTED_PROBLEMS = 10


class Briefer:
    def __init__(
        self,
        profiles: Profiles,
        personas: Personas,
        memories: Memories,
        workspaces: Workspaces,
        channels: Channels,
    ) -> None:
        self._profiles, self._personas = profiles, personas
        self._memories, self._workspaces, self._channels = memories, workspaces, channels
        self._folders = Folders(is_confined=True)

    async def news(self, session: Session, view: ScopeView | None, model: str) -> SessionBriefed | None:
        """What to journal before the next model call. It also brings the shared prompt up to date."""
        turn, scope = current_turn(session), self._scope_of(session)
        is_foreign = scope != session.scope or (bool(session.briefing) and session.briefed_scope != scope)
        if (turn.answered_at or turn.is_briefed) and not is_foreign:
            return None
        planned = self._profiles.of(session.agent_path)
        await self._personas.refresh(planned.name)
        profile = self._profiles.of(session.agent_path)
        memory: Excerpt | None = NO_MEMORY
        if profile.has_memory and scope != session.scope:  # the view is of the other one
            memory = await self._memories.current(scope)
        elif profile.has_memory:
            memory = await self._memories.excerpt(scope, view.memory_tag if view else None)
        if memory is None and session.briefing and not is_foreign:
            text = session.briefing
        else:
            text = await self._text(session, scope, profile, memory or NO_MEMORY, model)
        is_same = (text, owner_timezone()) == (session.briefing, session.timezone) and not is_foreign
        # After an edit of the shared prompt, the event also makes the core work out the call's room anew.
        if is_same and profile.prompt_hash == planned.prompt_hash:
            return None
        return SessionBriefed(text=text, timezone=owner_timezone(), scope=scope)

    def _scope_of(self, session: Session) -> str:
        """The API can start a turn in a chat where nobody has spoken, and anyone may be reading (G10)."""
        chat = parent[0] if (parent := parent_of(session.path)) else session.path
        return chat[1:] if not session.named_scope and self._channels.claims(chat) else session.scope

    async def _text(self, session: Session, scope: str, profile: Profile, memory: Excerpt, model: str) -> str:
        about_owner = profile.persona.about_owner if scope == OWNER_SCOPE else ""
        parts = [f"# {USER}\n\n{about_owner}"] if about_owner and profile.has_memory else []
        parts += _from_workspace(await self._folders.contents(self._workspaces.folder(scope)), profile)
        parts += _from_memory(memory, session)
        return _fitted(parts, profile.rules.window_tokens(model)) if parts else ""


def _from_workspace(contents: Contents, profile: Profile) -> Iterator[str]:
    for name in (IDENTITY, SOUL, USER) if profile.has_memory else (IDENTITY, SOUL):
        if name in contents.documents:
            yield f"# {name} (in your workspace)\n\n{contents.documents[name]}"
    if contents.skills and "read" in profile.rules.tools:
        skills = listing((skill.file, skill.description) for skill in contents.skills.values())
        yield f"# Skills in your workspace\n\nWhen one fits the task, `read` it and follow it.\n\n{skills}"
    if contents.problems:
        problems = "\n".join(f"- {problem}" for problem in contents.problems[:MAX_LISTED_PROBLEMS])
        yield f"# Files in your workspace that were skipped\n\n{problems}"


def _from_memory(memory: Excerpt, session: Session) -> Iterator[str]:
    if memory.long_term:
        yield f"# Long-term memory\n\n{memory.long_term}"
    if not memory.notes:
        return
    # The model still sees its own recent `remember` calls. Listing those would only spoil the cache.
    made_in = f"{session.path}#{session.incarnation}"
    in_sight = {exchange.offset for exchange in session.transcript.exchanges if not exchange.is_summary}
    if notes := [n for n in memory.notes if not (n.made_in == made_in and n.made_at in in_sight)]:
        yield f"# Recent notes\n\n{lines_of(notes)}"


def _fitted(parts: list[str], window_tokens: int) -> str:
    """Short parts stay whole, and the long ones share what is left."""
    room_bytes = int(window_tokens * BYTES_PER_TOKEN * BRIEFING_WINDOW_SHARE)
    fitted = {}
    for done, part in enumerate(sorted(parts, key=len)):
        share = max(0, room_bytes) // (len(parts) - done)
        fitted[part] = clip(part, len(part) * share // len(part.encode()))
        room_bytes -= len(fitted[part].encode())
    return "\n\n".join(fitted[part] for part in parts)
