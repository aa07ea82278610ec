"""The HTTP side of channels: public webhooks, and the owner's pairings and dead letters."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, HTTPException, Path, Request, Response

from headrace.channels import ChannelError, Webhook, WebhookRefused
from headrace.config import Section
from headrace.events.access import PairingApproved, PairingRequested
from headrace_ingest.bodies import documented_body, read_body, read_model
from headrace_ingest.channels.dead_letters import DeadLetters, Letter, NotRedrivable
from headrace_ingest.channels.pairing import Pairings

MAX_WEBHOOK_BYTES = 2**20
MAX_APPROVAL_BYTES = 1024

Receiver = Callable[[Webhook], Awaitable[Mapping[str, Any] | None]]


class Approval(Section):
    code: str
    is_owner: bool = False


@dataclass
class PairingList:
    pending: list[PairingRequested]
    approved: list[PairingApproved]


def webhook_router(receivers: Mapping[str, Receiver]) -> APIRouter:
    async def receive(request: Request) -> Response:
        name = request.path_params["name"]
        receiver = receivers.get(name) or request.app.state.deployed.receiver(name)
        if receiver is None:
            raise HTTPException(404, "no channel or webhook with this name is configured")
        try:
            answer = await receiver(Webhook(request.headers, await read_body(request, MAX_WEBHOOK_BYTES)))
        except WebhookRefused as refusal:
            raise HTTPException(refusal.status, str(refusal)) from None
        except ChannelError as error:
            raise HTTPException(503, str(error)) from None
        # Slack asks for an empty answer to a button press.
        return Response(orjson.dumps(answer), media_type="application/json") if answer else Response()

    router = APIRouter()
    # A plain route, because every chat message passes here and needs none of FastAPI's parsing.
    router.add_route("/webhooks/{name}", receive, methods=["POST"])
    return router


def owner_router(pairings: Pairings, dead_letters: DeadLetters) -> APIRouter:
    router = APIRouter(tags=["channels"])

    @router.get("/pairings")
    async def list_pairings() -> PairingList:
        return PairingList(pairings.all_pending(), pairings.all_approved())

    @router.post("/pairings", openapi_extra=documented_body(Approval))
    async def approve_pairing(request: Request) -> PairingApproved:
        approval = await read_model(request, Approval, MAX_APPROVAL_BYTES)
        if approved := await pairings.approve(approval.code, approval.is_owner):
            return approved
        raise HTTPException(404, "no such pairing code is pending; it may have expired")

    @router.delete("/pairings/{sender:path}", status_code=204)
    async def revoke_pairing(sender: str) -> None:
        if not await pairings.revoke(sender):
            raise HTTPException(404, "this sender is not paired; write it like telegram:42")

    @router.get("/dead-letters")
    async def list_dead_letters() -> dict[str, list[Letter]]:
        return {"letters": await dead_letters.recent()}

    @router.post("/dead-letters/{letter_id}/redrive", status_code=202)
    async def redrive(letter_id: Annotated[str, Path(pattern=r"^[0-9]{1,9}-[0-9]{1,18}$")]) -> dict[str, str]:
        try:
            path = await dead_letters.redrive(*map(int, letter_id.split("-")))
        except NotRedrivable as error:
            raise HTTPException(409, str(error)) from None
        if path is None:
            raise HTTPException(404, "there is no such dead letter")
        return {"id": letter_id, "path": path}

    return router
