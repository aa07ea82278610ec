"""Settings as people really write them."""

import pytest

from headrace import redaction
from headrace.channels.telegram.settings import TelegramSettings
from headrace.errors import HeadraceError
from headrace.settings import Settings, load


@pytest.mark.parametrize("blank", [" ", "\r"])
def test_a_blank_value_counts_as_unset(monkeypatch, blank):
    for name in ("HOST", "PORT", "TELEGRAM_TOKEN"):
        monkeypatch.setenv(f"HEADRACE_{name}", blank)

    assert (load(Settings).host, load(Settings).port) == ("127.0.0.1", 8400)
    assert load(TelegramSettings).token is None


def test_g10_not_everyone_can_be_the_owner(monkeypatch):
    monkeypatch.setenv("HEADRACE_TELEGRAM_OWNER", "*")

    with pytest.raises(HeadraceError, match="HEADRACE_TELEGRAM_OWNER"):
        load(TelegramSettings)


def test_g10_secrets_are_known_by_their_names_and_in_addresses(monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", [])
    monkeypatch.setenv("DATABASE_URL", "postgres://app:made-up-one@db:5432/app")
    monkeypatch.setenv("WEATHER_APIKEY", "made-up-two")
    monkeypatch.setenv("SMTP_PASS", "made-up-three")
    monkeypatch.setenv("PROXY_BYPASS", "localhost")

    redaction.protect_environment()

    text = "app:made-up-one@db made-up-two made-up-three localhost"
    assert redaction.redact(text) == "[redacted]@db [redacted] [redacted] localhost"


def test_a_folder_of_an_unknown_user_is_named_as_the_fault(monkeypatch):
    monkeypatch.setenv("HEADRACE_HOME", "~no-such-user/data")

    with pytest.raises(HeadraceError, match="HEADRACE_HOME"):
        load(Settings)
