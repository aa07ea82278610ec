"""How the worker's HTTP server answers."""

from typing import Any

import orjson
from aiohttp import web


def json_response(body: Any) -> web.Response:
    return web.Response(body=orjson.dumps(body), content_type="application/json")
