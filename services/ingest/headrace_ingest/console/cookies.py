"""Where a signed-in browser keeps its credentials."""

from fastapi import Request

from headrace.sign_in import SignIn

PROOF_HEADER = "Headrace-Console"


def cookie_name(request: Request) -> str:
    """Two deployments on one host would otherwise sign each other out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"headrace_{port}" if port.isascii() and port.isdigit() else "headrace"


def is_signed_in(request: Request, sign_in: SignIn) -> bool:
    proof = request.headers.get(PROOF_HEADER)
    return bool(proof and sign_in.admits(request.cookies.get(cookie_name(request), ""), proof))
