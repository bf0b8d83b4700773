"""An OpenAI-compatible server on loopback, whose answers a test scripts."""

import asyncio
import inspect
import threading
import time

from aiohttp import web

from tests.support.chat import completion, question


def failure(status, message="scripted failure", code=None, **headers):
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return web.json_response({"error": {"message": message, "code": code}}, status=status, headers=headers)


def echo(request):
    return question(request)


class ModelServer:
    """`script(request)` may be async, and gives text, a `completion(...)` or a `failure(...)`."""

    def __init__(self, script=echo, port=0):
        self.script = script
        self.requests = []
        self.pages = {"/health": {}}
        self.headers = []
        self.paths = []
        self.times = []
        self.in_flight = 0
        self.most_in_flight = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.port = asyncio.run_coroutine_threadsafe(self._start(port), self._loop).result()
        self.url = f"http://127.0.0.1:{self.port}/v1"

    def close(self):
        if self._thread.is_alive():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _start(self, port):
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_post("/v1/completions", self._complete)
        app.router.add_post("/v1/messages", self._complete)
        app.router.add_post("/openai/{at_azure:v1|deployments/[^/]+}/chat/completions", self._complete)
        for path in ("/health", "/v1/models", "/api/ps", "/api/tags"):
            app.router.add_get(path, self._page)
        for path in ("/tokenize", "/v1/embeddings"):
            app.router.add_post(path, self._page)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port, backlog=1024).start()
        return self._runner.addresses[0][1]

    async def _page(self, http):
        page = self.pages.get(http.path)
        page = page(await http.json()) if callable(page) else page
        return web.json_response(page, status=200 if http.path in self.pages else 404)

    async def _complete(self, http):
        request = await http.json()
        self.requests.append(request)
        self.headers.append(dict(http.headers))
        self.paths.append(http.path_qs)
        self.times.append(time.monotonic())
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            reply = self.script(request)
            reply = await reply if inspect.isawaitable(reply) else reply
        finally:
            self.in_flight -= 1
        if isinstance(reply, web.StreamResponse):
            return reply
        return web.json_response(reply if isinstance(reply, dict) else completion(reply))
