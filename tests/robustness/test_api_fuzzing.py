"""Schemathesis, on every operation of a running deployment's own OpenAPI document."""

import asyncio
import traceback

import requests
import schemathesis
from hypothesis import given
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.fakes.model import FakeModel
from tests.robustness.fuzzing import seeded
from tests.support.deployment import PATIENCE_SECONDS, TOKEN, Deployment

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
ENDLESS = ("GET /feed",)

schemathesis.serializer.alias("application/gzip", "application/octet-stream")


def without_models(body):
    """A made-up model's name could send a call to somewhere other than the fake."""
    if not isinstance(body, dict):
        return body
    return {name: without_models(value) for name, value in body.items() if name != "model"}


def fuzz(operation, session):
    @seeded(8)
    @given(operation.as_strategy() | operation.as_strategy(generation_mode=GenerationMode.NEGATIVE))
    def check(case):
        case.body = without_models(case.body)
        if "path" in (case.path_parameters or {}) and len(str(case.path_parameters["path"])) % 2:
            case.path_parameters["path"] = "known"  # made-up paths seldom name a session
        case.call_and_validate(
            session=session,
            headers={"Authorization": f"Bearer {TOKEN}"},
            checks=CHECKS,
            timeout=PATIENCE_SECONDS,
        )

    check()


async def test_every_operation_answers_as_its_schema_says(tmp_path, cluster_env):
    async with FakeModel() as model, Deployment(tmp_path, cluster_env | model.env) as headrace:
        process = await headrace.up()
        schema = schemathesis.openapi.from_dict((await headrace.http.get("/openapi.json")).json())
        schema.config.update(base_url=headrace.url)
        failures = []
        with requests.Session() as session:
            session.trust_env = False
            for operation in (result.ok() for result in schema.get_all_operations()):
                if operation.label not in ENDLESS:
                    await headrace.ask("/known", "Hello")
                    try:
                        await asyncio.to_thread(fuzz, operation, session)
                    except (Exception, BaseExceptionGroup) as error:
                        failures += [operation.label, *traceback.format_exception(error, limit=0)]
        assert not failures, "\n".join(failures)
        assert "Traceback" not in process.output
