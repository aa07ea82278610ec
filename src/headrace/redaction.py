"""Keeps this process's secrets out of events and logs (G10)."""

import os
import re

# Shorter values, such as `true` or `none`, would match ordinary text.
MIN_SECRET_LENGTH = 8

_SECRET_NAME = re.compile(r"(TOKEN|SECRET|PASSWORD|_PASS|_KEY|APIKEY|CREDENTIALS?)$", re.IGNORECASE)
_LOGIN_IN_URL = re.compile(r"://([^\s/:@]*:[^\s/]+)@")
_secrets: list[str] = []


def protect(secret: str) -> None:
    secret = secret.strip()
    if len(secret) >= MIN_SECRET_LENGTH and secret not in _secrets:
        _secrets.append(secret)
        _secrets.sort(key=len, reverse=True)


def protect_environment() -> None:
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name):
            protect(value)
        for login in _LOGIN_IN_URL.findall(value):
            protect(login)


def redact(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, "[redacted]")
    return text
