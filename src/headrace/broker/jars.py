"""Kafka's jars in the user's cache folder. Only a jar that matches its pinned SHA-256 is ever run."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from pydantic import TypeAdapter

from headrace.files import locked

DOWNLOAD_WAIT_SECONDS = 900


@dataclass(frozen=True)
class Jar:
    coordinates: str
    size_bytes: int
    sha256: str

    @property
    def filename(self) -> str:
        _, artifact, version = self.coordinates.split(":")
        return f"{artifact}-{version}.jar"

    def matches(self, file: Path) -> bool:
        try:
            with file.open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest() == self.sha256
        except FileNotFoundError:
            return False


def pinned_jars() -> list[Jar]:
    return TypeAdapter(list[Jar]).validate_json(Path(__file__).with_name("jars.json").read_bytes())


def cache_folder() -> Path:
    return platformdirs.user_cache_path("headrace").absolute() / "jars"


async def cached(jars: Sequence[Jar], folder: Path) -> list[Path]:
    """The jars' files in `folder`, after fetching those that are missing or damaged."""

    def missing() -> list[Jar]:
        return [jar for jar in jars if not jar.matches(folder / jar.filename)]

    if missing():
        # Imported late, because jgo and its HTTP client would slow down every later start.
        from headrace.broker.download import download

        folder.mkdir(parents=True, exist_ok=True)  # noqa: ASYNC240
        refusal = f"Another process has been downloading Kafka into {folder} for too long; stop it and retry"
        async with locked(folder / "download.lock", DOWNLOAD_WAIT_SECONDS, refusal):
            if wanted := missing():
                await download(wanted, folder)
    return [folder / jar.filename for jar in jars]
