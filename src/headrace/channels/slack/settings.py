from pydantic import HttpUrl, SecretStr, field_validator
from pydantic_settings import SettingsConfigDict

from headrace.channels.interface import Audience


class SlackSettings(Audience):
    model_config = SettingsConfigDict(env_prefix="HEADRACE_SLACK_")

    token: SecretStr | None = None
    signing_secret: SecretStr | None = None
    app_token: SecretStr | None = None
    api_url: HttpUrl = HttpUrl("https://slack.com/api")

    @field_validator("token")
    @classmethod
    def _is_not_the_app_token(cls, token: SecretStr | None) -> SecretStr | None:
        if token and token.get_secret_value().startswith("xapp-"):
            raise ValueError("this takes the bot token (xoxb-…); xapp-… goes in HEADRACE_SLACK_APP_TOKEN")
        return token
