"""The read side of a schema registry, so that `rpk` and any Avro client can decode the topics."""

import json

from fastapi import APIRouter
from fastapi.responses import JSONResponse

from headrace.events import catalog
from headrace.events.codec import Codec


class _Answer(JSONResponse):
    media_type = "application/vnd.schemaregistry.v1+json"


def schemas_router(codec: Codec) -> APIRouter:
    router = APIRouter(
        tags=["schema registry"],
        default_response_class=_Answer,
        responses={"4XX": {"description": "There is no such schema, subject or version."}},
    )
    entries = [
        {
            "subject": version.subject,
            "version": version.number,
            "id": codec.ids[version.fingerprint],
            "schema": json.dumps(version.schema),
        }
        for version in catalog.bundled()
    ]

    @router.get("/schemas/types")
    async def schema_types() -> JSONResponse:
        return _found(["AVRO"], 404, "")

    @router.get("/schemas/ids/{schema_id}")
    async def schema_by_id(schema_id: int) -> JSONResponse:
        found = next(({"schema": entry["schema"]} for entry in entries if entry["id"] == schema_id), None)
        return _found(found, 40403, "Schema not found")

    @router.get("/subjects")
    async def subjects() -> JSONResponse:
        return _found(sorted({version.subject for version in catalog.bundled()}), 404, "")

    @router.get("/subjects/{subject}/versions")
    async def subject_versions(subject: str) -> JSONResponse:
        return _found([e["version"] for e in entries if e["subject"] == subject], 40401, "Subject not found")

    @router.get("/subjects/{subject}/versions/{version}")
    async def subject_version(subject: str, version: str) -> JSONResponse:
        found = [
            e for e in entries if e["subject"] == subject and version in (str(e["version"]), "latest", "-1")
        ]
        return _found(found[-1] if found else None, 40402, "Version not found")

    return router


def _found(body: object, error_code: int, message: str) -> JSONResponse:
    if not body:
        return _Answer({"error_code": error_code, "message": message}, 404)
    return _Answer(body)
