"""What ends when a pairing is revoked (G10).

Work is void if it goes back to what the person said before then, so pairing them again revives nothing.
In their direct chat all work is void, whoever set it off, until they are let in and write again.
"""

from collections.abc import Mapping
from itertools import takewhile

from headrace.events.between import TaskStopped
from headrace.events.schedules import ScheduleCancelled
from headrace_agent.core import endings
from headrace_agent.core.state import Author, Session, Speaker
from headrace_agent.core.work import Append


def is_shut_out(session: Session, revocations: Mapping[str, int]) -> bool:
    """Whether this is the direct chat of someone who has not been heard since their revocation."""
    speaker = session.speaker
    return bool(speaker and speaker.time <= revocations.get(speaker.sender, -1) and speaker.is_in_private)


def owed_for_revocations(session: Session, speaker: Speaker, revocations: Mapping[str, int]) -> Append | None:
    is_all_void = is_shut_out(session, revocations)
    void_until = revocations.get(speaker.sender, -1) if speaker.is_in_private else -1

    def is_void(author: Author) -> bool:
        return is_all_void or author.time <= revocations.get(author.sender, void_until)

    for schedule_id, author in session.schedule_authors.items():
        if is_void(author):
            return Append(ScheduleCancelled(id=schedule_id))
    for path, child in session.children.items():
        if child.is_background and is_void(child.author):
            return Append(TaskStopped(to=path, reason="stopped"))
    if (turn := session.turn) and (not turn.inputs or is_void(turn.author)):
        unseen = takewhile(lambda message: is_void(message.author), session.unseen)
        if through := max((message.offset for message in unseen), default=turn.last_input):
            return endings.cancel(session, turn, "" if speaker.is_in_private else "Stopped.", through)
    return None
