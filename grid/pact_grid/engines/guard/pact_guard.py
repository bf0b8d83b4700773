"""ASGI middleware that makes an engine's server ask for our key on every route but `/health`.

It runs in the engine's own Python, whose PYTHONPATH is this folder, so it imports only the standard library.
"""

import hmac
import os
from typing import Any


class RequireKey:
    """Answers 401 to a request that lacks the key in `PACT_ENGINE_KEY`."""

    def __init__(self, app: Any) -> None:
        self._app = app
        self._expected = f"Bearer {os.environ['PACT_ENGINE_KEY']}".encode()

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        given = dict(scope.get("headers", ())).get(b"authorization", b"")
        if scope["type"] == "lifespan" or scope["path"] == "/health" or hmac.compare_digest(given, self._expected):
            await self._app(scope, receive, send)
        elif scope["type"] == "http":
            await send({"type": "http.response.start", "status": 401, "headers": []})
            await send({"type": "http.response.body", "body": b""})
        else:
            await send({"type": "websocket.close"})


def guard_uvicorn() -> None:
    """Puts `RequireKey` before whatever uvicorn serves, for a server that has no option for a key or middleware."""
    import uvicorn

    configure = uvicorn.Config.__init__

    def configure_guarded(config: Any, app: Any, *arguments: Any, **options: Any) -> None:
        configure(config, RequireKey(app), *arguments, **options)

    uvicorn.Config.__init__ = configure_guarded  # type: ignore[method-assign, assignment]
