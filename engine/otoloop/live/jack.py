"""libjack, loaded at run time so that nothing needs it to build, and a server of our own."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from ctypes.util import find_library
from functools import cache
from pathlib import Path
from typing import IO, Any

from otoloop.core.kernel import Pointer
from otoloop.errors import OtoloopError

_DECLARATIONS = """
void *jack_client_open(const char *name, int options, int *status, ...);
int jack_client_close(void *client);
int jack_activate(void *client);
int jack_set_process_callback(void *client, int (*process)(uint32_t, void *), void *state);
void *jack_port_register(void *client, const char *name, const char *type, unsigned long flags,
                         unsigned long buffer_size);
void *jack_port_get_buffer(void *port, uint32_t frames);
const char **jack_get_ports(void *client, const char *name, const char *type, unsigned long flags);
void jack_free(void *memory);
void jack_set_error_function(void (*report)(const char *));
size_t strlen(const char *text);
"""
_NO_START_SERVER, _SERVER_NAME = 1, 4
_IS_INPUT, _IS_OUTPUT = 1, 2
MOST_SERVERS = 8  # JACK's own limit
STARTING_S = 10


def missing() -> str | None:
    """Why JACK cannot be used here, or None."""
    if os.name != "posix":
        return "The software earpiece runs on Linux and macOS only."
    if not (shutil.which("jackd") and find_library("jack")):
        return "The software earpiece needs JACK. On Debian or Ubuntu: sudo apt install jackd2."
    return None


@cache
def _library() -> tuple[Any, Any]:
    from cffi import FFI

    ffi = FFI()
    ffi.cdef(_DECLARATIONS)
    libjack: Any = ffi.dlopen(find_library("jack") or "jack")
    # Its complaints would bury ours. They may come on the audio thread, so C must swallow them.
    libc: Any = ffi.dlopen(None)
    libjack.jack_set_error_function(ffi.cast("void (*)(const char *)", libc.strlen))
    return ffi, libjack


def answers() -> bool:
    """Whether the default server is running."""
    try:
        Client("otoloop-watch").close()
    except OtoloopError:
        return False
    return True


class Client:
    def __init__(self, name: str, server: str | None = None) -> None:
        self._ffi, self._jack = ffi, libjack = _library()
        options = _NO_START_SERVER | (_SERVER_NAME if server else 0)
        named = [ffi.new("char[]", server.encode())] if server else []
        self._client = libjack.jack_client_open(name.encode(), options, ffi.NULL, *named)
        if not self._client:
            raise OtoloopError("The JACK server does not answer.")

    @property
    def port_buffer(self) -> Pointer:
        return self._jack.jack_port_get_buffer

    def port(self, name: str, is_input: bool) -> Pointer:
        flags = _IS_INPUT if is_input else _IS_OUTPUT
        kind = b"32 bit float mono audio"
        return self._jack.jack_port_register(self._client, name.encode(), kind, flags, 0)

    def run(self, process: Pointer, state: Pointer) -> None:
        self._jack.jack_set_process_callback(self._client, process, state)
        if self._jack.jack_activate(self._client):
            raise OtoloopError("The JACK server refused to run the earpiece.")

    def has_client(self, name: str) -> bool:
        ffi = self._ffi
        ports = self._jack.jack_get_ports(self._client, ffi.NULL, ffi.NULL, 0)
        count, found = 0, False
        while ports and ports[count]:
            found |= ffi.string(ports[count]).startswith(f"{name}:".encode())
            count += 1
        self._jack.jack_free(ports)
        return found

    def close(self) -> None:
        if self._client:
            client, self._client = self._client, None
            self._jack.jack_client_close(client)


class Server:
    """A server with a dummy driver. It ends by itself once its last client has gone.

    JACK frees a killed server's slot only for one of the same name, so a few names are reused.
    """

    def __init__(self, rate_hz: int, block_frames: int) -> None:
        if reason := missing():
            raise OtoloopError(reason)
        self.name, self._claim = _claim_name()
        self._command = ["jackd", "-n", self.name, "-R", "-S", "-T", "-d", "dummy"]
        self._command += ["-r", str(rate_hz), "-p", str(block_frames), "-C", "0", "-P", "0"]
        self.process = self._launch()

    def connect(self, client_name: str) -> Client:
        deadline = time.monotonic() + STARTING_S
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                return Client(client_name, self.name)
            except OtoloopError:
                time.sleep(0.02)
        raise OtoloopError(f"JACK did not start. To see why, run: {' '.join(self._command)}")

    def stop(self) -> None:
        if self.process.poll() == -signal.SIGKILL:  # a successor tidies its shared memory
            self.process = self._launch()
            time.sleep(0.3)
        self.process.terminate()
        try:
            self.process.wait(3)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        for leftover in Path("/dev/shm").glob(f"jack_sem.{os.getuid()}_{self.name}_*"):
            leftover.unlink(missing_ok=True)
        self._claim.close()

    def _launch(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            self._command,
            env=os.environ | {"JACK_NO_AUDIO_RESERVATION": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[self._claim.fileno()],  # the name stays taken for as long as it lives
            start_new_session=True,  # Ctrl-C must reach the aid first, so that it can fade out
        )


def _claim_name() -> tuple[str, IO[bytes]]:
    import fcntl

    for number in range(1, MOST_SERVERS + 1):
        name = f"otoloop{number}"
        claim = (Path(tempfile.gettempdir()) / f"{name}-{os.getuid()}.lock").open("ab")
        try:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            claim.close()
        else:
            return name, claim
    raise OtoloopError(f"{MOST_SERVERS} software earpieces are running already. Stop one.")
