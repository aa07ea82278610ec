"""`/console`. Its files hold no data, so anyone may load them."""

import asyncio
from pathlib import Path

import orjson
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field
from starlette.types import Scope

from headrace.sign_in import LINK_MINUTES, PASS_SECONDS, SignIn
from headrace_ingest.auth import owner_only
from headrace_ingest.bodies import read_model
from headrace_ingest.console.cookies import cookie_name
from headrace_ingest.console.markup import markup

MAX_TICKET_BYTES = 1024
MAX_MARKDOWN_BYTES = 2**20
MAX_TEXTS = 200

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Ticket(BaseModel):
    ticket: str
    is_https: bool = Field(description="As the browser sees it, which may be through a proxy.")


class Texts(BaseModel):
    texts: list[str] = Field(max_length=MAX_TEXTS)


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def add_console(app: FastAPI, sign_in: SignIn) -> None:
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    @router.get("/console")
    async def front_door() -> Response:
        return RedirectResponse("console/")

    @router.post("/console/sign-in")
    async def redeem(request: Request, response: Response) -> dict[str, str]:
        offered = await read_model(request, Ticket, MAX_TICKET_BYTES)
        if not (credentials := sign_in.redeem(offered.ticket)):
            raise HTTPException(401, f"This link is incomplete, or more than {LINK_MINUTES} minutes old.")
        signed, proof = credentials
        response.set_cookie(
            cookie_name(request),
            signed,
            PASS_SECONDS,
            secure=offered.is_https,
            httponly=True,
            samesite="strict",
        )
        return {"proof": proof}

    @router.post("/console/sign-out", dependencies=[Depends(owner_only)], status_code=204)
    async def sign_out(request: Request, response: Response) -> None:
        response.delete_cookie(cookie_name(request), httponly=True, samesite="strict")

    @router.post("/console/markdown", dependencies=[Depends(owner_only)])
    async def render(request: Request) -> Response:
        texts = (await read_model(request, Texts, MAX_MARKDOWN_BYTES)).texts
        trees = await asyncio.to_thread(lambda: orjson.dumps([markup(text) for text in texts]))
        return Response(trees, media_type="application/json")

    app.include_router(router)
    app.mount("/console", _Files(directory=Path(__file__).with_name("static"), html=True))
