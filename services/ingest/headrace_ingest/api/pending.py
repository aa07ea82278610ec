"""`/schedules` and `/approvals`: what sessions are waiting for. Both are changed by appending events."""

from typing import Any

from fastapi import APIRouter

from headrace.owners import Owners
from headrace_ingest.api import shapes
from headrace_ingest.queries import AfterPath, Prefix

SESSIONS_PER_PAGE = 250


def pending_router(owners: Owners) -> APIRouter:
    router = APIRouter(tags=["sessions"])

    async def page(kind: str, prefix: str, after: str) -> dict[str, Any]:
        sessions = await owners.ask_all(
            "pending", kind=kind, prefix=prefix, after=after, limit=SESSIONS_PER_PAGE
        )
        sessions.sort(key=lambda session: session["path"])
        return {
            kind: [item for session in sessions[:SESSIONS_PER_PAGE] for item in session["items"]],
            "next": sessions[SESSIONS_PER_PAGE - 1]["path"] if len(sessions) >= SESSIONS_PER_PAGE else None,
        }

    @router.get("/schedules", response_model=shapes.SchedulePage)
    async def list_schedules(prefix: Prefix = "", after: AfterPath = "") -> dict[str, Any]:
        """Append `schedule.created` or `schedule.cancelled` to a session to change these."""
        return await page("schedules", prefix, after)

    @router.get("/approvals", response_model=shapes.ApprovalPage)
    async def list_approvals(prefix: Prefix = "", after: AfterPath = "") -> dict[str, Any]:
        """Append `approval.decided` to the session to settle one."""
        return await page("approvals", prefix, after)

    return router
