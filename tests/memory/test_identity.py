"""Identity files, skills and named agents."""

import pytest

from headrace_agent.identity.folders import MAX_SKILLS_PER_FOLDER, NOTHING, Folders
from headrace_agent.identity.skills import parse_skill
from tests.memory.scripts import calling, obey


def skill(name, description, body="Do it."):
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


def put(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())


async def system_of(headrace, model, path, **fields):
    await headrace.ask(path, "Hello", **fields)
    return model.requests[-1].system


async def test_identity_files_and_named_agents_shape_the_prompt(headrace, model):
    model.script = obey
    folder = headrace.folder
    put(folder / "soul.md", "\ufeffBe dry.\r\nBe brief.\r\n")
    put(folder / "IDENTITY.md", "You are Ada.")
    put(folder / "USER.md", "The owner is Olga.")
    put(folder / "desk/IDENTITY.md", "You are the help desk.")
    put(folder / "desk.md", "Answer tickets.")
    headrace.configure(
        '[agents.desk]\npaths = ["/desk"]\nfolder = "desk"\nprompt_file = "desk.md"\nmemory = false\n'
        'tools = ["re*", "ls"]\nmodel = "openai/gpt-4o-mini"\n'
    )
    await headrace.up(HEADRACE_TIMEZONE="Asia/Tokyo")

    owners = await system_of(headrace, model, "/a")
    assert all(text in owners for text in ("Be dry.\nBe brief.", "Ada", "Olga", "Asia/Tokyo"))
    await headrace.ask("/b", calling("write", path="USER.md", content="This is Bob."), scope="bob")
    bobs = await system_of(headrace, model, "/b")
    assert ("Ada" in bobs, "Bob" in bobs, "Olga" in bobs) == (True, True, False)
    assert await system_of(headrace, model, "/a") == owners

    await headrace.ask("/a", calling("remember", note="Likes tea"))
    desks = await system_of(headrace, model, "/desk/1")
    assert desks.startswith("Answer tickets.")
    assert [text in desks for text in ("help desk", "Be dry", "Ada", "Olga", "tea")] == [1, 1, 0, 0, 0]
    assert model.requests[-1].tool_names == ["read", "ls"]
    assert model.requests[-1].body["model"] == "gpt-4o-mini"

    put(folder / "soul.md", "Be warm.")
    put(folder / "desk.md", "Close tickets.")
    desks = await system_of(headrace, model, "/desk/1")
    assert desks.startswith("Close tickets.")
    assert "Be warm." in desks
    assert len({e["payload"]["prompt"] for e in await headrace.events("/desk/1", "model.answered")}) == 2


async def test_skills_are_listed_read_on_demand_and_written_by_the_agent(headrace, model):
    model.script = obey
    shared = headrace.folder / ".agents/skills"
    put(shared / "invoices/SKILL.md", skill("invoices", "File invoices.", "See references/codes.md"))
    put(shared / "invoices/references/codes.md", "Code 17")
    put(shared / "broken/SKILL.md", "No front matter")
    put(headrace.folder / "private.txt", "CANARY")
    process = await headrace.up()

    system = await system_of(headrace, model, "/a")
    assert "invoices: File invoices." in system
    assert "codes.md" not in system
    assert "broken" not in system
    assert process.output.count("broken/SKILL.md") == 1
    assert "codes.md" in await headrace.ask("/a", calling("read_skill", name="invoices"))
    for file, expected in {"references/codes.md": "Code 17", "../../../private.txt": "Outside"}.items():
        assert expected in await headrace.ask("/a", calling("read_skill", name="invoices", file=file))

    await headrace.ask("/a", calling("write", path="skills/tea/SKILL.md", content=skill("Tea", "Brew tea.")))
    assert "skills/tea/SKILL.md: `name` needs" in await system_of(headrace, model, "/a")
    await headrace.ask("/a", calling("edit", path="skills/tea/SKILL.md", old_text="Tea", new_text="tea"))
    assert "- skills/tea/SKILL.md: Brew tea." in await system_of(headrace, model, "/b")
    assert "Brew" not in await system_of(headrace, model, "/c", scope="bob")


@pytest.mark.parametrize(
    ("toml", "fault"),
    [
        ('tools = ["read", "raed"]', "agents.desk.tools: no tool matches raed"),
        ('prompt_file = "missing.md"', "agents.desk.prompt_file"),
    ],
)
async def test_a_mistake_in_a_named_agent_stops_the_start(headrace, toml, fault):
    headrace.configure(f"[agents.desk]\n{toml}\n")

    result = await headrace.cli("run", "agent")

    assert result.returncode == 1
    assert fault in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "text",
    [
        "---\nname: tea\n---\n",
        "---\n- tea\n---\n",
        "---\nname: tea\ndescription: " + "[" * 3000 + "\n---\n",
        skill("coffee", "Not its folder's name"),
        skill("tea", "x" * 1025),
        skill("tea", "Use when: thirsty"),
    ],
    ids=range(6),
)
def test_a_bad_skill_is_refused(text):
    with pytest.raises(ValueError, match=r"name|description|YAML"):
        parse_skill(text, "skills/tea/SKILL.md")


async def test_g10_links_in_a_workspace_bring_nothing_from_outside_into_the_prompt(tmp_path):
    put(tmp_path / "other/USER.md", "CANARY")
    put(tmp_path / "other/skills/canary/SKILL.md", skill("canary", "CANARY"))
    (workspace := tmp_path / "workspace").mkdir()
    folders = Folders(is_confined=True)
    assert await folders.contents(workspace) is NOTHING
    for name in ("USER.md", "skills"):
        (workspace / name).symlink_to(tmp_path / "other" / name)

    assert "canary" not in repr(await folders.contents(workspace)).lower()
    assert (await Folders(is_confined=False).contents(workspace)).skills["canary"]


async def test_unreadable_and_countless_files_are_reported_and_the_rest_is_used(tmp_path):
    (tmp_path / "SOUL.md").write_bytes("Be dry.".encode("utf-16"))
    (tmp_path / "IDENTITY.md").mkdir()
    put(tmp_path / "USER.md", "x" * 100_000)
    for number in range(MAX_SKILLS_PER_FOLDER + 5):
        put(tmp_path / f"skills/{number}/SKILL.md", skill(number, "Count."))

    contents = await Folders(is_confined=True).contents(tmp_path)

    assert [problem.split(":")[0] for problem in contents.problems] == ["SOUL.md", "IDENTITY.md", "skills"]
    assert len(contents.documents["USER.md"]) < 13_000
    assert len(contents.skills) == MAX_SKILLS_PER_FOLDER
