"""In `control`: who and what the channels listen to."""

from headrace.events.envelope import Payload


class PairingRequested(Payload):
    """A stranger wrote to the bot, and was given a code for the owner to approve."""

    TYPE = "pairing.requested"
    sender: str
    name: str
    path: str
    """Where to tell them of the approval."""
    code: str
    expires_at: int


class PairingApproved(Payload):
    """This person may talk to the agent."""

    TYPE = "pairing.approved"
    sender: str
    name: str
    is_owner: bool = False


class ThreadJoined(Payload):
    """The bot was addressed in a thread, and hears the rest of it."""

    TYPE = "thread.joined"
    active_at: int
