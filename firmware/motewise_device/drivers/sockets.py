"""Sockets that never block, with TLS that checks the broker's certificate, name and dates."""

import errno
import socket

import machine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class _Datagrams:
    """Not connected, since the answer to a multicast comes from another address."""

    def __init__(self, opened: "Any") -> None:
        self._socket = opened
        self.close = opened.close

    def read(self, size: int) -> "bytes | None":
        try:
            return self._socket.recv(size)  # `read` would join datagrams
        except OSError as error:
            if error.args[0] != errno.EAGAIN:
                raise
        return None


class Sockets:
    """The publisher's `Network`. `tls` has the paths of `authorities` and of any `client` certificate and key."""

    def __init__(self, name_server: "Callable[[], str]", host: str, tls: "dict[str, Any] | None", folder: str) -> None:
        self.name_server = name_server
        self._host = host
        self._tls = tls
        self._folder = folder
        self._context: Any = None
        self._open: list[Any] = []

    def set_clock(self, fields: "Any") -> None:
        machine.RTC().datetime(fields)

    def ask(self, address: str, port: int, datagram: bytes) -> "Any":
        opened = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            opened.setblocking(False)
            opened.sendto(datagram, (address, port))
        except Exception:
            opened.close()
            raise
        return _Datagrams(opened)

    def connect(self, address: str, port: int) -> "Any":
        opened = socket.socket(socket.AF_INET, socket.SOCK_STREAM)
        self._open.append(opened)
        opened.setblocking(False)
        try:
            opened.connect((address, port))
        except OSError as error:
            if error.args[0] != errno.EINPROGRESS:
                raise
        if self._tls:
            context = self._context = self._context or self._make_context(self._tls)
            self._open.append(context.wrap_socket(opened, server_hostname=self._host, do_handshake_on_connect=False))
        return self._open[-1]

    def hang_up(self) -> None:
        """After a failed handshake, TLS no longer closes the socket under it."""
        while self._open:
            try:
                self._open.pop().close()
            except OSError:
                pass

    def _make_context(self, paths: "dict[str, Any]") -> "Any":
        import tls

        context: Any = tls.SSLContext(tls.PROTOCOL_TLS_CLIENT)
        context.verify_mode = tls.CERT_REQUIRED
        for path in paths["authorities"]:
            context.load_verify_locations(self._read(path))
        if paths["client"]:
            context.load_cert_chain(*map(self._read, paths["client"]))
        return context

    def _read(self, path: str) -> bytes:
        with open(self._folder + "/" + path, "rb") as stream:
            return stream.read()
