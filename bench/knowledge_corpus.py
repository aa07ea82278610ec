"""Real text that every machine has: Python's standard library."""

import ast
import sysconfig
import tomllib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bench.errors import BenchError
from headrace_rag.index import Index, prepare_index
from headrace_rag.indexer import Indexer
from headrace_rag.passages import plain, split_text
from headrace_rag.settings import KnowledgeSettings

LIBRARY = Path(sysconfig.get_path("stdlib"))
QUESTIONS = tomllib.loads(Path(__file__).with_name("knowledge_questions.toml").read_text())
DEFAULTS = KnowledgeSettings.model_construct()

_PACKAGES = ("asyncio", "collections", "html", "http", "json", "logging", "urllib")


def write_manual(folder: Path) -> None:
    """A Markdown page for each public module, with a section for each public docstring."""
    files = [
        *LIBRARY.glob("[a-z]*.py"),
        *(file for name in _PACKAGES for file in LIBRARY.glob(f"{name}/*.py")),
    ]
    for file in files:
        module = ".".join(file.relative_to(LIBRARY).with_suffix("").parts).removesuffix(".__init__")
        sections = _sections(ast.parse(file.read_bytes()), module)
        (folder / f"{module}.md").write_text("\n".join(sections), encoding="utf-8")


def write_sources(folder: Path, passages: int, files: Iterator[Path]) -> None:
    """Copy source files, as text, until they make this many passages."""
    folder.mkdir(parents=True)
    for number, file in enumerate(files):
        text = plain(file.read_text(encoding="utf-8-sig", errors="replace"))
        (folder / f"{number}.txt").write_text(text, encoding="utf-8")
        if (passages := passages - len(list(split_text(text)))) <= 0:
            return
    raise BenchError("this Python has too little source code to make the passages from")


def source_files() -> Iterator[Path]:
    folders = (LIBRARY, Path(sysconfig.get_path("purelib")))
    return iter(dict.fromkeys(file for folder in folders for file in sorted(folder.rglob("*.py"))))


@contextmanager
def indexed(folder: Path, file: Path) -> Iterator[tuple[Index, Indexer]]:
    prepare_index(file)
    with closing(Index(file)) as index:
        indexer = Indexer(folder, index)
        indexer.read_changes()
        yield index, indexer


def _sections(
    node: ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef, name: str
) -> Iterator[str]:
    if text := ast.get_docstring(node):
        # Indented, so that no line of it reads as a heading.
        yield f"# {name}\n\n" + "".join(f"    {line}\n" for line in text.splitlines())
    for child in node.body if isinstance(node, ast.Module | ast.ClassDef) else ():
        if isinstance(child, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) and child.name[0] != "_":
            yield from _sections(child, f"{name}.{child.name}")
