"""A model that makes the tool calls that a test spells out in its message."""

import json

from tests.fakes.model import Call, Reply


def calling(tool, **arguments):
    return json.dumps([tool, arguments])


def obey(request):
    """Calls the tool in the message's last line, and answers with its result."""
    if request.tool_results:
        return Reply("\n".join(request.tool_results))
    _, opening, rest = request.last_user_text.splitlines()[-1].partition('["')
    return Reply(calls=[Call(*json.loads(opening + rest))]) if opening else Reply("Noted.")


def is_distillation(request):
    return "<notes>" in request.last_user_text


def is_summary(request):
    return request.last_user_text.startswith("<conversation>")


def is_check_in(request):
    return request.last_user_text.startswith("[A periodic check-in")


def merged(request):
    """What a faithful distiller would write."""
    lines = request.last_user_text.splitlines()
    return Reply("\n".join(f"- {line.rpartition('] ')[2].lstrip('- ')}" for line in lines if line[:1] == "-"))
