"""Reading, indexing and searching, without a broker."""

import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headrace_rag.index import Index, prepare_index
from headrace_rag.indexer import Indexer
from headrace_rag.passages import MAX_PASSAGE_CHARS, Passage, plain, split_markdown, split_text
from headrace_rag.search import Searcher
from headrace_rag.settings import KnowledgeSettings
from tests.rag.documents import HANDBOOK, pdf

DEFAULTS = KnowledgeSettings.model_construct()


class Library:
    def __init__(self, tmp_path):
        self.folder, self.file = tmp_path / "documents", tmp_path / "index.sqlite"
        self.folder.mkdir()
        prepare_index(self.file)
        self.index = Index(self.file)
        self.indexer = Indexer(self.folder, self.index)
        self.searcher = Searcher(self.file, DEFAULTS.knowledge_model, DEFAULTS.knowledge_min_similarity)

    def write(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.indexer.read_changes()

    def sources(self, message):
        self.searcher.refresh()
        return [(found.file, found.place) for found in self.searcher.search(message, 5)]


@pytest.fixture
def library(tmp_path):
    library = Library(tmp_path)
    yield library
    library.index.close()
    library.searcher.close()


@given(st.lists(st.sampled_from(["word", " ", "\n", "\n\n", ". ", "x" * 500, "語"])).map("".join))
def test_passages_are_bounded_lose_no_word_and_know_their_line(text):
    passages = list(split_text(text))
    assert "".join(filter(str.isalnum, "".join(p.text for p in passages))) == "".join(
        filter(str.isalnum, text)
    )
    for passage in passages:
        assert len(passage.text) <= MAX_PASSAGE_CHARS
        assert passage.text.split("\n")[0] in text.split("\n")[int(passage.place.split()[1]) - 1]


def test_typography_is_evened_out_and_figures_are_left_alone():
    assert plain("\x1b[32m\ufb01ve\xa0cafe\u0301s \r\n10² m³ 1½") == "five cafés\n10² m³ 1½"


def test_markdown_passages_name_their_headings():
    front, holidays, expenses = split_markdown(HANDBOOK)
    assert holidays == Passage(
        "line 8", "Staff handbook > Holidays", "Everyone gets 28 days of paid leave a year."
    )
    assert (front.heading, expenses.heading) == ("", "Staff handbook > Expenses")
    assert "# not a heading" in expenses.text


def test_each_format_is_found_and_cited(library):
    page = (
        "<meta charset=windows-1252><script>secret()</script><h1>Canteen</h1><p>The caf\xe9 opens at <b>nine"
    )
    library.write(
        {
            "HR/Handbook.MD": "\ufeff" + HANDBOOK.replace("\n", "\r\n"),
            "wifi.txt": "\n\nThe guest network is called Ori\ufb01ce.",
            "canteen.html": page.encode("cp1252"),
            "manual.pdf": pdf("Welcome", "Descale the boiler every spring."),
            ".private/notes.md": "The launch code",
            "photo.png": "The launch code",
        }
    )
    assert library.sources("How many days of leave do I get?") == [("HR/Handbook.MD", "line 8")]
    assert library.sources("orifice") == [("wifi.txt", "line 3")]
    assert library.sources("When does the cafe open?") == [("canteen.html", "")]
    assert library.sources("descaling boilers") == [("manual.pdf", "page 2")]
    for message in (
        "secret",
        "launch code",
        "spring onions",
        "Hi, thanks!",
        "",
        "Name a spring flower from Holland",
        '" OR * NEAR(',
    ):
        assert library.sources(message) == []


def test_bad_files_are_reported_and_skipped(library, tmp_path, caplog):
    (tmp_path / "outside.txt").write_text("payroll")
    (library.folder / "link.txt").symlink_to(tmp_path / "outside.txt")
    (library.folder / "dangling.md").symlink_to(tmp_path / "nothing")
    os.mkfifo(library.folder / "pipe.txt")
    bad = {"torn.pdf": b"%PDF-1.4 torn", "scan.pdf": pdf(""), "wide.txt": "payroll".encode("utf-16")}
    library.write(bad | {"deep.html": "<b>" * 5000 + "x", "good.md": HANDBOOK})
    causes = {
        "link.txt": "outside the folder",
        "dangling.md": "No such file",
        "pipe.txt": "not a regular file",
        "torn.pdf": "not a readable PDF",
        "scan.pdf": "OCR",
        "wide.txt": "save it as UTF-8",
        "deep.html": "nested too deeply",
    }
    for name, cause in causes.items():
        assert cause in library.index.problems()[name]
        assert f"skipped '{name}'" in caplog.text
    assert (library.sources("payroll"), library.sources("receipts")) == ([], [("good.md", "line 12")])
    assert library.write({"wide.txt": "payroll"}) == 1
    assert library.sources("payroll") == [("wide.txt", "line 1")]


def test_only_changes_are_read_and_a_missing_folder_loses_nothing(library):
    assert library.write({"a.txt": "apples", "b.txt": "bananas"}) == 2
    assert Indexer(library.folder, library.index).read_changes() == 0
    (library.folder / "b.txt").unlink()
    assert library.write({"a.txt": "apricots"}) == 2
    assert library.sources("apples") == library.sources("bananas") == []
    shutil.rmtree(library.folder)
    assert library.indexer.read_changes() == 0
    assert library.sources("apricots") == [("a.txt", "line 1")]


def test_a_damaged_index_is_built_afresh(tmp_path):
    (file := tmp_path / "index.sqlite").write_bytes(b"rubbish" * 1000)
    prepare_index(file)
    assert Index(file).passage_count() == 0


def test_the_real_model_finds_by_meaning_and_embeds_only_what_is_new(library):
    embedding = pytest.importorskip("headrace_rag.embedding")
    try:
        embedder = embedding.Embedder(DEFAULTS.knowledge_model, may_download=True)
    except OSError as error:
        pytest.skip(f"the model can't be fetched: {error}")
    question = "What is the annual vacation allowance for employees?"
    library.write({"handbook.md": HANDBOOK})
    assert library.sources(question) == []
    assert library.indexer.embed_some(embedder, 60)
    assert library.sources(question)[0] == ("handbook.md", "line 8")
    assert library.sources("Who painted the Sistine Chapel?") == []

    (library.folder / "handbook.md").rename(library.folder / "moved.md")
    library.write({"moved.md": HANDBOOK.replace("a month", "a week")})
    assert library.index.unembedded_count() == 1
    library.indexer.embed_some(embedder, 60)
    assert library.sources(question)[0] == ("moved.md", "line 8")
    assert library.index.vector_count() == 3
