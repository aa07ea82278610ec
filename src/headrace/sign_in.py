"""The console's credentials. They are signed with a key from the owner's token, and never hold the token.

A link's ticket buys a pass, which is a cookie, and a proof, which the page keeps. A request needs both:
browsers send a cookie to every port of its host, and with requests that other pages start.
"""

import hashlib
import hmac
import secrets
from functools import cached_property

from itsdangerous import BadSignature, TimestampSigner

from headrace.clock import now_ms
from headrace.settings import Settings

LINK_MINUTES = 15
PASS_SECONDS = 7 * 24 * 3600
# A link may end up in a log, and must not make a short token easy to guess.
KEY_ROUNDS = 100_000


class SignIn:
    def __init__(self, owner_token: str) -> None:
        self._owner_token = owner_token

    def ticket(self) -> str:
        return self._signer("ticket").sign(secrets.token_urlsafe(6)).decode()

    def redeem(self, ticket: str) -> tuple[str, str] | None:
        """A pass and its proof."""
        if not self._is_valid("ticket", ticket, LINK_MINUTES * 60):
            return None
        signed = self._signer("pass").sign(secrets.token_urlsafe(16)).decode()
        return signed, self._proof_of(signed).decode()

    def admits(self, signed: str, proof: str) -> bool:
        return self._is_valid("pass", signed, PASS_SECONDS) and hmac.compare_digest(
            self._proof_of(signed), proof.encode()
        )

    @cached_property
    def _key(self) -> bytes:
        return hashlib.pbkdf2_hmac("sha256", self._owner_token.encode(), b"headrace console", KEY_ROUNDS)

    def _signer(self, purpose: str) -> TimestampSigner:
        return TimestampSigner(self._key, purpose, key_derivation="hmac", digest_method=hashlib.sha256)

    def _proof_of(self, signed: str) -> bytes:
        return self._signer("proof").get_signature(signed)

    def _is_valid(self, purpose: str, signed: str, max_age_seconds: int) -> bool:
        try:
            _, made = self._signer(purpose).unsign(signed, return_timestamp=True)
        except BadSignature:
            return False
        # Either way, since the machine that signed it may have a clock that is a little ahead.
        return abs(now_ms() / 1000 - made.timestamp()) <= max_age_seconds


def console_link(settings: Settings) -> str:
    """The ticket is in the fragment, which browsers send to no server or proxy."""
    return f"{settings.url}/console/#/sign-in/{SignIn(settings.owner_token()).ticket()}"
