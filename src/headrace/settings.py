"""Settings, from the environment and `.env`."""

import os
import secrets
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import platformdirs
from dotenv import load_dotenv
from filelock import FileLock
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FilePath,
    HttpUrl,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from headrace.errors import HeadraceError, explain


def _split_commas(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _check_addresses(addresses: tuple[str, ...]) -> tuple[str, ...]:
    for address in addresses:
        host, _, port = address.rpartition(":")
        if not host or "/" in host or not port.isdigit():
            raise ValueError("write each broker as host:port, with commas between them")
    return addresses


def _absolute(path: Path) -> Path:
    try:
        return path.expanduser().resolve()
    except RuntimeError:
        raise ValueError(f"can't find {path}; your own home folder is ~/") from None


CommaList = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_commas)]
Folder = Annotated[Path, AfterValidator(_absolute)]
_UPPER = BeforeValidator(str.upper)


class Environment(BaseSettings):
    """A group of settings. Each part of Headrace declares its own, and reads them with `load`."""

    model_config = SettingsConfigDict(env_prefix="HEADRACE_", env_ignore_empty=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _ignore_stray_spaces(cls, values: dict[str, Any]) -> dict[str, Any]:
        stripped = {
            name: value.strip() if isinstance(value, str) else value for name, value in values.items()
        }
        # A blank is unset too. As the host, it would mean every interface.
        return {name: value for name, value in stripped.items() if value != ""}


class Cluster(Environment):
    """How to reach Kafka."""

    brokers: Annotated[CommaList, AfterValidator(_check_addresses)] = ()
    sasl_mechanism: Annotated[Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], _UPPER] = "SCRAM-SHA-256"
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None
    tls: bool = False
    tls_ca_file: FilePath | None = None
    tls_cert_file: FilePath | None = None
    tls_key_file: FilePath | None = None
    schema_registry: HttpUrl | None = None
    topic_prefix: str = Field("headrace", pattern=r"^[A-Za-z0-9._-]{1,100}$")
    partitions: int | None = Field(None, ge=1, le=1024)
    session_timeout_seconds: float = Field(10, ge=1, le=60)

    @model_validator(mode="after")
    def _credentials_come_in_pairs(self) -> Self:
        if (self.sasl_username is None) != (self.sasl_password is None):
            raise ValueError("SASL_USERNAME and HEADRACE_SASL_PASSWORD must be set together")
        return self


class Settings(Environment):
    home: Folder = platformdirs.user_data_path("headrace")
    host: str = "127.0.0.1"
    port: int = Field(8400, ge=1, le=65535)
    health_port: int | None = Field(None, ge=1, le=65535)
    server_url: HttpUrl | None = None
    config: Path | None = None
    token: SecretStr | None = None
    log_level: Annotated[Literal["DEBUG", "INFO", "WARNING", "ERROR"], _UPPER] = "INFO"
    log_format: Annotated[Literal["text", "json"], BeforeValidator(str.lower)] = "text"
    log_file: Folder | None = None

    @property
    def url(self) -> str:
        """Where clients find ingest."""
        if self.server_url:
            return str(self.server_url).rstrip("/")
        return http_url({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host), self.port)

    def folder(self, *parts: str) -> Path:
        """A folder in the home that only this user can enter, made if it is missing."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = self.home
        for part in parts:
            folder /= part
            folder.mkdir(mode=0o700, exist_ok=True)
        return folder

    def owner_token(self) -> str:
        return self.token.get_secret_value() if self.token else stored_secret(self.folder() / "token")

    def client_options(self) -> dict[str, Any]:
        """For an httpx client of the API."""
        return {
            "base_url": self.url,
            "headers": {b"Authorization": f"Bearer {self.owner_token()}".encode()},
            # A proxy from the environment must not get the token of a local server.
            "trust_env": self.url.startswith("https:"),
        }


def http_url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def stored_secret(file: Path) -> str:
    """The secret in `file`, which is generated on first use and readable by this user alone."""
    with FileLock(file.with_suffix(".lock")):
        file.touch(mode=0o600)
        if not (secret := file.read_text(encoding="utf-8-sig").strip()):
            secret = secrets.token_hex(24)
            with file.open("w") as stream:
                print(secret, file=stream, flush=True)
                os.fsync(stream)
        return secret


def read_dotenv() -> None:
    """Add `.env` to the environment, where model providers' keys are looked up too."""
    try:
        load_dotenv(".env", encoding="utf-8-sig", interpolate=False)
    except UnicodeDecodeError:
        raise HeadraceError(".env is not UTF-8; save it as UTF-8") from None


_E = TypeVar("_E", bound=Environment)


def load(group: type[_E]) -> _E:
    try:
        return group()
    except ValidationError as error:
        fault = error.errors()[0]
        prefix = group.model_config.get("env_prefix", "")
        if not fault["loc"]:
            raise HeadraceError(prefix + explain(error)) from None
        message = fault["msg"].removeprefix("Value error, ")
        raise HeadraceError(f"{prefix}{str(fault['loc'][0]).upper()}: {message}") from None
