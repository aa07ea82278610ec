import asyncio
import io
import os
import re
import tracemalloc

import pytest
from PIL import Image as Pillow

from headrace.redaction import protect
from headrace.tools import ToolError
from headrace_agent.tools import model_image, read_file, save_file
from headrace_agent.tools.images import MAX_IMAGE_BYTES, MAX_SIDE_PIXELS
from tests.tools.rig import Rig

BOM = b"\xef\xbb\xbf"


def encoded(picture: Pillow.Image, kind: str, **options: object) -> bytes:
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


async def test_what_is_written_is_read_and_listed(rig: Rig) -> None:
    await rig.ok("write", path="notes/día 1.md", content="héllo\r\n")
    assert await rig.ok("read", path="notes/día 1.md") == "héllo\r\n"
    assert await rig.ok("read", path="/workspace/notes/día 1.md") == "héllo\r\n"
    assert await rig.ok("read", path=f"{rig.workspace}/notes/../notes/día 1.md") == "héllo\r\n"
    assert await rig.ok("ls") == "notes/"
    assert await rig.ok("ls", path="notes/") == "día 1.md"


async def test_write_replaces_the_file_whole_and_keeps_its_mode(rig: Rig) -> None:
    file = rig.put("run.sh", "old")
    file.chmod(0o750)
    with file.open() as reader:
        await rig.ok("write", path="run.sh", content="new")
        assert reader.read() == "old"
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o750)
    assert list(rig.workspace.iterdir()) == [file]


async def test_a_deleted_workspace_comes_back(rig: Rig) -> None:
    rig.workspace.rmdir()
    await rig.ok("write", path="a", content="")
    assert await rig.ok("read", path="a") == "(empty file)"


@pytest.mark.parametrize(
    "text", ["".join(f"line {n}\n" for n in range(3000)), "é" * 15_000 + "\nend"], ids="ab"
)
async def test_following_the_paging_notes_gives_the_whole_file(rig: Rig, text: str) -> None:
    rig.put("long.txt", text)
    seen, where = "", {}
    while note := re.search(
        r"(\n\[Line |\[Lines ).*\]$", page := await rig.ok("read", path="long.txt", **where)
    ):
        seen += page[: note.start()]
        where = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", note[0])}
    assert seen + page == text


async def test_read_takes_a_range_of_lines(rig: Rig) -> None:
    rig.put("a", BOM + b"1\n2\n3\xff\n")
    assert await rig.ok("read", path="a", limit=2) == "1\n2\n[Lines 1-2 shown. Continue with offset=3.]"
    assert await rig.ok("read", path="a", offset=3, limit=1) == "3\ufffd\n"
    for offset in (4, 9):
        assert "last line is 3" in await rig.error("read", path="a", offset=offset)


async def test_a_page_never_ends_inside_a_secret(rig: Rig) -> None:
    protect("CANARY-0123456789")
    rig.put("a", "x" * 3890 + "CANARY-0123456789" + "x" * 500)
    assert "CANARY" not in await rig.ok("read", path="a")


async def test_a_2_gb_file_is_read_in_bounded_memory(rig: Rig) -> None:
    os.truncate(rig.put("sparse", ""), 2**31)
    os.truncate(rig.put("starts-as-text", "text\n" * 5000), 2**31)
    tracemalloc.start()
    try:
        assert "binary" in await rig.error("read", path="sparse")
        assert "Continue with offset" in await rig.ok("read", path="starts-as-text")
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
    assert "limit" in await rig.error("edit", path="sparse", old_text="a", new_text="b")


async def test_ls_pages_and_survives_odd_names(rig: Rig) -> None:
    for number in range(100):
        rig.put(f"{number:03}{'x' * 50}", "")
    skip = int(re.search(r"skip=(\d+)", await rig.ok("ls"))[1])
    assert (await rig.ok("ls", skip=skip)).startswith(f"{skip:03}")
    try:
        rig.put(os.fsdecode(b"odd/caf\xe9"), "found")
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    assert await rig.ok("ls", path="odd") == "caf\ufffd"
    assert await rig.ok("grep", pattern="found") == "odd/caf\ufffd:1:found"


@pytest.mark.parametrize("replace_all", [False, True])
@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (BOM + b"red\r\ngreen\r\nblue\r\n", "red\ngreen", "a\nb", BOM + b"a\r\nb\r\nblue\r\n"),
        (b"x\nred\r\ngreen\nblue\r\n\xff", "red\ngreen", "a\nb", b"x\na\r\nb\nblue\r\n\xff"),
        (b"x\r\nred\ngreen\r\n", "red\r\ngreen", "a\r\nb", b"x\r\na\nb\r\n"),
        (b"a\r\nb\r\nc", "\nb\n", "-", b"a-c"),
        (b"a\r\nlast", "last", "b\nc", b"a\r\nb\r\nc"),
        (b"only", "only", "a\nb", b"a\nb"),
    ],
)
async def test_edit_keeps_every_untouched_byte(
    rig: Rig, before: bytes, old: str, new: str, after: bytes, replace_all: bool
) -> None:
    file = rig.put("a", before)
    await rig.ok("edit", path="a", old_text=old, new_text=new, replace_all=replace_all)
    assert file.read_bytes() == after


async def test_edit_says_why_it_did_nothing(rig: Rig) -> None:
    file = rig.put("a", "x = 1\n\ty = 2\nx = 1\n")
    assert "lines 1, 3" in await rig.error("edit", path="a", old_text="x = 1", new_text="z")
    assert "line 2" in await rig.error("edit", path="a", old_text="  y = 2", new_text="z")
    assert "old_text" in await rig.error("edit", path="a", old_text="", new_text="z")
    assert file.read_text() == "x = 1\n\ty = 2\nx = 1\n"
    await rig.ok("edit", path="a", old_text="x = 1", new_text="z", replace_all=True)
    assert file.read_text() == "z\n\ty = 2\nz\n"


async def test_concurrent_edits_of_one_file_all_take_effect(rig: Rig) -> None:
    file = rig.put("a", "".join(f"<{n}>" for n in range(20)))
    await asyncio.gather(*(rig.ok("edit", path="a", old_text=f"<{n}>", new_text="x") for n in range(20)))
    assert file.read_text() == "x" * 20


async def test_read_shows_a_large_image_small(rig: Rig) -> None:
    rig.put("noise.png", encoded(Pillow.frombytes("RGB", (2000, 1000), os.urandom(6_000_000)), "PNG"))
    (image,) = (await rig.run("read", path="noise.png")).images
    assert len(image.data) <= MAX_IMAGE_BYTES
    assert max(Pillow.open(io.BytesIO(image.data)).size) <= MAX_SIDE_PIXELS


def test_model_image_passes_converts_or_declines() -> None:
    picture = Pillow.new("RGB", (40, 20), "red")
    png = encoded(picture, "PNG")
    assert model_image(png).data == png
    assert model_image(encoded(picture, "GIF")).media_type == "image/jpeg"
    exif = Pillow.Exif()
    exif[0x0112] = 6
    assert Pillow.open(io.BytesIO(model_image(encoded(picture, "JPEG", exif=exif)).data)).size == (20, 40)
    for data in (b"", b"text", png[:50], encoded(Pillow.new("1", (8000, 8000)), "PNG")):
        assert model_image(data) is None


async def test_save_file_and_read_file_are_confined_and_bounded(rig: Rig) -> None:
    save_file(rig.workspace, "in/a.bin", b"12345")
    assert read_file(rig.workspace, "in/a.bin", 5) == b"12345"
    with pytest.raises(ToolError, match="limit"):
        read_file(rig.workspace, "in/a.bin", 4)
    with pytest.raises(ToolError, match="Outside"):
        save_file(rig.workspace, "../a.bin", b"")
