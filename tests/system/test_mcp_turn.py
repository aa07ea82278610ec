"""An MCP server on the official SDK, used in whole turns."""

from tests.fakes.mcp_server import stdio_section
from tests.memory.scripts import calling, obey


async def test_a_real_mcp_server_serves_a_turn_of_a_named_agent(headrace, model):
    model.script = obey
    headrace.configure(f'{stdio_section()}[agents.default]\ntools = ["notes__*", "notes__later"]\n')
    await headrace.up()

    assert "42" in await headrace.ask("/a", calling("notes__add", a=40, b=2))
    assert all(name.startswith("notes__") for name in model.requests[-1].tool_names)

    await headrace.send("/a", calling("notes__save_note", text="Buy tea"))
    (request,) = await headrace.wait_for("/a", "approval.requested")
    assert not (headrace.folder / "notes.txt").exists()
    await headrace.ask("/a", f"/approve {request['payload']['approval_id']}")
    await headrace.wait_for("/a", "turn.completed", 2)
    assert (headrace.folder / "notes.txt").read_text() == "Buy tea\n"
