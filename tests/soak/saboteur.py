"""Runs a `pact` command to its end, and on the way does seeded harm to it. Each harm asserts that it has hit."""

import asyncio
import math
import os
import re
import resource
import secrets
import signal
import threading
import time
from contextlib import suppress
from itertools import count

import psutil

from tests.support.commands import finish, own_forked_pact, start, wait_until
from tests.support.grids import all_logs, is_running, records, workers_of
from tests.support.model_server import failure

HARMS = 3
MOST_GAP = 7
"""The most answers between two harms."""
SLACK = 3
"""The answers that go on while a harm is being done, so that it meets a command at work."""
_TAG = "PACT_SOAK_TAG"


def _command_line(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


class Saboteur:
    """It is also the scripted model, and holds its answers back so that no command ends before its harms are done."""

    def __init__(self, root, chance, harms):
        """`harms` are methods of this class. With none, the command is undisturbed."""
        self.root, self.harms, self._chance = root, harms, chance
        self.env = {_TAG: secrets.token_hex(8)}
        self.script = None
        self.hold = None
        """The stand-in engine's `hold` file, by which it keeps step with this model."""
        self.cluster = None
        self.outages = 1, 8
        """How many requests an outage may refuse."""
        self.after_harm = lambda harm: None
        """Called when a harm has ended a command."""
        self._program = [own_forked_pact()]
        self._before = set(psutil.Process().children(recursive=True))
        self._node_names = (f"node{number}" for number in count())
        self._answered = self._due = self._allowed = self._engine_allowed = 0
        self._outage = 0
        self._is_due = threading.Event()
        self._command = None

    async def __call__(self, request):
        while self._answered >= self._allowed and not self._outage:
            await asyncio.sleep(0.02)
        if self._outage:
            self._outage -= 1
            return await asyncio.sleep(0.2, failure(503))
        self._answered += 1
        if self._answered >= self._due:
            self._is_due.set()
        return await asyncio.sleep(0.01, self.script(request))

    def to_the_end(self, first, again=None):
        """Runs `first`, and then `again` until it has ended well, for its JSON. A harm may cost one more command."""
        self._commands = iter([first, *[again or first] * len(self.harms)])
        self._ended = []
        for harm in self.harms:
            self._run_for(self._chance.randint(3, MOST_GAP))
            time.sleep(self._chance.uniform(0, 0.02))
            harm(self)
            if not self._command:
                self.after_harm(harm)
        self._release()
        while not self._ended or self._ended[-1].code:
            self._keep_running()
            self._finish()
        return self._ended[-1].json

    def kill_client(self):
        self._client().kill()
        assert self._finish().code == -signal.SIGKILL

    def interrupt(self):
        os.killpg(self._client().pid, signal.SIGINT)
        assert self._finish().code in (3, 128 + signal.SIGINT), self._ended[-1]

    def fill_disk(self):
        """The log has room for only a part of its next line."""
        logs = all_logs(self.root) or self.root.glob("*/.pact/captured.jsonl")
        log = max(logs, key=lambda log: log.stat().st_mtime_ns)
        room = log.stat().st_size + self._chance.randrange(100)
        self._client().rlimit(resource.RLIMIT_FSIZE, (room, room))
        self._release()
        ended = self._finish()
        # The second is SQLite's wording, where the limit meets the index first.
        assert ended.code in (2, 3) and re.search("File too large|disk I/O error", ended.out + ended.err), ended

    def go_down(self):
        """Refuses the next requests. A long outage outlasts their retries, and leaves trials in error."""
        self._outage = self._chance.choice(self.outages)
        wait_until(lambda: self._keep_running() or not self._outage)

    def kill_program(self):
        """Kills the program under capture, once it waits for an answer."""
        wait_until(lambda: self._answered >= self._allowed)
        time.sleep(0.2)
        wait_until(self._client().children)[0].kill()
        assert self._finish().code == 128 + signal.SIGKILL

    def kill_engine(self):
        self._until_noticed(self._engine().kill)

    def kill_worker(self):
        self._until_noticed(self._chance.choice(wait_until(workers_of)).kill)

    def kill_node(self):
        """Kills the node that serves the model. Another has joined by then."""
        engine = self._engine()
        self.add_node()
        self._until_noticed(lambda: self.cluster.kill(engine.environ()["NODE_NAME"]))
        wait_until(lambda: not is_running(engine))

    def add_node(self):
        self.cluster.add(next(self._node_names), cpus=1)

    def processes(self):
        """All that have been started since this was made, orphans too."""
        tagged = [p for p in psutil.process_iter(["environ"]) if self.env.items() <= (p.info["environ"] or {}).items()]
        return list(filter(is_running, {*tagged, *psutil.Process().children(recursive=True)} - self._before))

    def close(self):
        """Ends what a failed seed has left."""
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def _release(self):
        self._allowed = math.inf
        if self.hold:
            self.hold.unlink(missing_ok=True)

    def _run_for(self, answers):
        self._due = self._answered + answers
        self._is_due.clear()
        self._allowed = self._due + SLACK
        self._engine_allowed += answers + SLACK
        if self.hold:
            self.hold.write_text(str(self._engine_allowed))
        wait_until(lambda: self._keep_running() or self._is_due.wait(1))

    def _keep_running(self):
        if self._command and self._command.poll() is not None and self._allowed < math.inf:
            assert self._finish().code, "it ended before all harms were done"
        if not self._command:
            arguments = next(self._commands, None)
            assert arguments, self._ended
            env = self.env | (self.cluster.env if self.cluster else {})
            self._command = start(self.root, *arguments, env=env, program=self._program)

    def _finish(self):
        """Waits for the command's end, after which none of its processes may stay. A cluster's own do."""
        self._ended.append(finish(self._command))
        self._command = None
        names = ("ray::WorkerActor", "ray::EngineActor", "stand_in_engine") if self.cluster else ("",)
        wait_until(lambda: not [name for name in names if self._named(name)], seconds=60)
        return self._ended[-1]

    def _named(self, name):
        return [process for process in self.processes() if name in _command_line(process)]

    def _client(self):
        """The fork that runs the command. The server's later ones are that command's children."""
        address = str(own_forked_pact().with_name("forks"))
        (server,) = (each for each in self._before if is_running(each) and address in each.environ().values())
        return min(filter(is_running, server.children()), key=psutil.Process.create_time)

    def _engine(self):
        """The engine, once it is being called."""

        def serving():
            engines = self._named("tests.support.stand_in_engine")
            return [each for each in engines if any(connection.raddr for connection in each.net_connections())]

        engine, *_ = wait_until(serving)
        assert _TAG in engine.environ(), "as an orphan it would not be found"
        return engine

    def _until_noticed(self, kill):
        def losses():
            return sum(len(records(self.root, "lost", log)) for log in all_logs(self.root))

        before = losses()
        kill()
        wait_until(lambda: losses() > before)
