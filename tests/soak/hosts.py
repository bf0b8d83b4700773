"""Hosts that are really apart: each has its own network, processes, home, model cache and disk.

Their only link is a router in this process, which can delay packets and drop them. No host has a route beyond it.
"""

import asyncio
import ctypes
import fcntl
import os
import socket
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from pact_grid.cluster.connection import confinement
from tests.support.commands import ROOT, wait_until

_NEW_NETWORK, _SET_DEVICE, _TUN_WITHOUT_HEADER = 0x40000000, 0x400454CA, 0x1001
HOME = "/mnt/home"
"""The same path on each host, on a disk of its own."""
_OWN_DISKS = f"mount -t tmpfs own /mnt && mount -t tmpfs own /dev/shm && mkdir {HOME} /mnt/tmp && echo up && cat"
_TUNNEL = """
import asyncio, sys
async def copy(source, sink):
    try:
        while data := await source.read(65536):
            sink.write(data)
    finally:
        sink.close()
async def serve(reader, writer):
    theirs, ours = await asyncio.open_connection(sys.argv[1], sys.argv[2])
    await asyncio.gather(copy(reader, ours), copy(theirs, writer), return_exceptions=True)
async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", sys.argv[2])
    print(flush=True)
    await server.serve_forever()
asyncio.run(main())
"""


class Host:
    """All of its processes end when it is closed, or when the tests die."""

    def __init__(self, address, env):
        self.address = address
        apart = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        self._holder = subprocess.Popen([*apart, "sh", "-c", _OWN_DISKS], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline() == b"up\n"
        (self._init,) = psutil.Process(self._holder.pid).children()
        self.home = Path(f"/proc/{self._init.pid}/root{HOME}")
        self._started = []
        self.env = {"PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}
        self.env |= confinement(self.home) | {"HOME": HOME, "PACT_USER_HOME": HOME, "TMPDIR": "/mnt/tmp"} | env
        self.env |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1", "HF_HUB_OFFLINE": "1"}
        with ThreadPoolExecutor(1) as thread:
            self.link = thread.submit(self._open_link).result()
        self.run("sh", "-c", f"ip link set lo up; ip addr add {address}/24 dev wire; ip link set wire mtu 16000 up")

    def start(self, *words, folder=HOME, **options):
        enter = ["nsenter", "--target", self._init.pid, "--net", "--mount", "--pid", f"--wdns={folder}"]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        self._started.append(subprocess.Popen(list(map(str, [*enter, *words])), env=self.env, text=True, **options))
        return self._started[-1]

    def run(self, *words, folder=HOME):
        out, err = (process := self.start(*words, folder=folder)).communicate(timeout=600)
        assert process.returncode == 0, out + err
        return out

    def lend(self, source, place):
        """Gives it a folder of this machine's, whose changes stay on its own disk."""
        own = f"/mnt/changes/{len(self._started)}"
        self.run("mkdir", "-p", f"{own}/upper", f"{own}/work", f"{HOME}/{place}")
        layers = f"lowerdir={source},upperdir={own}/upper,workdir={own}/work"
        self.run("mount", "-t", "overlay", "-o", layers, "own", f"{HOME}/{place}")

    def tunnel_to(self, host, port):
        """As `ssh -L` would."""
        self.start(sys.executable, "-c", _TUNNEL, host.address, port, folder=ROOT).stdout.readline()

    def commands(self):
        return self.run("ps", "-eo", "args").splitlines()

    def close(self):
        self._holder.communicate(timeout=60)
        wait_until(lambda: all(process.poll() is not None for process in self._started))
        os.close(self.link)

    def _open_link(self):
        """On a thread that ends afterwards, since it enters the host's network."""
        with Path(f"/proc/{self._init.pid}/ns/net").open() as network:
            assert ctypes.CDLL(None).setns(network.fileno(), _NEW_NETWORK) == 0
        link = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
        fcntl.ioctl(link, _SET_DEVICE, struct.pack("16sH22x", b"wire", _TUN_WITHOUT_HEADER))
        return link


class Network:
    """Each packet takes `delay` seconds. Those from and to the hosts in `cut` are lost."""

    def __init__(self, delay, env):
        self.delay, self.cut = delay, set()
        self._env, self._hosts = env, {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def add(self):
        # A block of addresses that is set aside for documentation.
        host = Host(f"192.0.2.{len(self._hosts) + 1}", self._env)
        self._hosts[socket.inet_aton(host.address)] = host
        self._loop.call_soon_threadsafe(self._loop.add_reader, host.link, self._route, host)
        return host

    def close(self):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        for host in self._hosts.values():
            host.close()

    def _route(self, source):
        packet = os.read(source.link, 2**16)
        if (target := self._hosts.get(packet[16:20])) and self.cut.isdisjoint((source, target)):
            self._loop.call_later(self.delay, self._deliver, target, packet)

    def _deliver(self, target, packet):
        with suppress(OSError):
            os.write(target.link, packet)
