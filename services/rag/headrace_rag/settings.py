import hashlib
from importlib.util import find_spec
from pathlib import Path

from pydantic import Field, field_validator

from headrace.paths import checked_prefix
from headrace.settings import CommaList, Environment, Folder, Settings

# Raise it when documents are split or stored differently. The index is then built afresh.
INDEX_VERSION = 1
NO_MODEL = "none"


class KnowledgeSettings(Environment):
    knowledge: Folder | None = None
    knowledge_model: str = "Xenova/all-MiniLM-L6-v2"
    """A Hugging Face repository or a folder, or `none` for keywords alone."""
    knowledge_paths: CommaList = ("/",)
    """The subtrees whose sessions may see the documents."""
    knowledge_passages: int = Field(5, ge=1, le=20)
    knowledge_min_similarity: float = Field(0.4, ge=0, le=1)

    @field_validator("knowledge")
    @classmethod
    def _exists(cls, folder: Path | None) -> Path | None:
        if folder and not folder.is_dir():
            raise ValueError(f"{folder} is not a folder")
        return folder

    @field_validator("knowledge_paths")
    @classmethod
    def _are_paths(cls, paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(checked_prefix, paths))

    @property
    def wants_embeddings(self) -> bool:
        return self.knowledge_model.lower() != NO_MODEL

    @property
    def uses_embeddings(self) -> bool:
        return self.wants_embeddings and all(map(find_spec, ("numkong", "numpy", "onnxruntime")))

    def index_file(self, settings: Settings) -> Path:
        name = hashlib.sha256(f"{INDEX_VERSION} {self.knowledge!r} {self.knowledge_model}".encode())
        return settings.folder("knowledge") / f"{name.hexdigest()[:16]}.sqlite"
