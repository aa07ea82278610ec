from contextlib import asynccontextmanager

from headrace.config import Config
from headrace.processors.on_kafka import hosting
from headrace.runtime import Runtime
from headrace.settings import Settings
from tests.fakes.model.script import text_of
from tests.support.deployment import until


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
