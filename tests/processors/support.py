from contextlib import asynccontextmanager
from pathlib import Path

from headrace.broker.acls import grant_processor_rights
from headrace.config import Config
from headrace.processors.on_kafka import hosting
from headrace.runtime import Runtime
from headrace.settings import Settings
from tests.fakes.model.script import text_of
from tests.support.deployment import until

EXAMPLES = Path(__file__).parents[2] / "examples"
# So long that a turn which waited it out would fail the test.
PATIENT = "[limits]\nlate_context_ms = 600000\n"


@asynccontextmanager
async def hosted(headrace, processor):
    """Run a processor in the test's own process, as a service would."""
    async with headrace.log() as log:
        runtime = Runtime(Settings(), Config.read(None), log)
        async with hosting(runtime, processor):
            await until(lambda: not runtime.problems() or runtime.failure, f"{processor.name} to catch up")
            assert not runtime.failure
            yield log
        assert not runtime.failure


def user_texts(request):
    return [text_of(message) for message in request.messages if message["role"] == "user"]


async def issue(headrace, name, prefixes=("/",), read=(), append=()):
    rights = {"name": name, "prefixes": prefixes, "read": read, "append": append}
    response = await headrace.http.post("/tokens", json=rights)
    assert response.status_code == 201, response.text
    return response.json()["token"]


async def broker_login(headrace, kafka):
    """The variables of the processors' broker user. Redpanda's test container has no users."""
    if not hasattr(kafka, "folder"):
        return {}
    async with headrace.log() as log:
        await grant_processor_rights(log.cluster)
    printed = (await headrace.cli("env", "--processor", HEADRACE_HOME=str(kafka.folder))).stdout
    lines = (line.removeprefix("export ").split("=", 1) for line in printed.splitlines())
    return {name: value for name, value in lines if name.startswith("HEADRACE_SASL")}
