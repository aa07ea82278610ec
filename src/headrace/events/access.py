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


class PairingRevoked(Payload):
    """What this person set going until `at` is ended. It stays so if they are paired again."""

    TYPE = "pairing.revoked"
    sender: str
    at: int


class ThreadJoined(Payload):
    """The bot was addressed in a thread, and hears the rest of it."""

    TYPE = "thread.joined"
    active_at: int


class TokenIssued(Payload):
    """A bearer token with limited rights. Revoking it deletes this entry."""

    TYPE = "token.issued"
    name: str
    sha256: str
    """Of the secret, which is stored nowhere."""
    prefixes: tuple[str, ...]
    read: tuple[str, ...]
    """Event types, in which `*` stands for anything."""
    append: tuple[str, ...]
    issued_at: int
