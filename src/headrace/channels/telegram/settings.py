import re

from pydantic import Field, HttpUrl, SecretStr, field_validator
from pydantic_settings import SettingsConfigDict

from headrace.channels.interface import Audience


class TelegramSettings(Audience):
    model_config = SettingsConfigDict(env_prefix="HEADRACE_TELEGRAM_")

    token: SecretStr | None = None
    webhook_secret: SecretStr | None = None
    webhook_url: HttpUrl | None = None
    """Where Telegram can reach `/webhooks/telegram`. If it is set, ingest registers it."""
    api_url: HttpUrl = HttpUrl("https://api.telegram.org")
    poll_seconds: int = Field(25, ge=1, le=50)
    drafts: bool = True

    @field_validator("token")
    @classmethod
    def _fits_in_a_url(cls, token: SecretStr | None) -> SecretStr | None:
        if token and not re.fullmatch(r"[\w:-]+", token.get_secret_value(), re.ASCII):
            raise ValueError("paste only the token from @BotFather, which looks like 123456:ABC-def")
        return token

    @field_validator("webhook_secret")
    @classmethod
    def _suits_telegram(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret and not re.fullmatch(r"[\w-]{1,256}", secret.get_secret_value(), re.ASCII):
            raise ValueError("Telegram takes up to 256 letters, digits, _ and -")
        return secret

    @field_validator("allow", "owner")
    @classmethod
    def _are_ids(cls, ids: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"-?[0-9]+|\*", entry) for entry in ids):
            raise ValueError("list numeric ids, not @names; pairing shows a user's id")
        return ids
