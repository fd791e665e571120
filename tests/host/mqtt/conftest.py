"""A real Mosquitto on a free loopback port, which keeps nothing when it is killed."""

import getpass
import socket
import subprocess
import time
from contextlib import suppress

import pytest

from motewise.mqtt import Broker
from motewise.mqtt.session import Session


def await_(condition):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


class Mosquitto:
    def __init__(self, program, folder):
        self._program, self._folder, self._process = program, folder, None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.broker = Broker.from_url(self.url, {})

    def start(self, *settings):
        lines = [
            f"user {getpass.getuser()}",
            f"listener {self.port} 127.0.0.1",
            *(settings or ["allow_anonymous true"]),
        ]
        config = self._folder / "mosquitto.conf"
        config.write_text("\n".join(lines) + "\n")
        self._process = subprocess.Popen([self._program, "-c", config], stderr=subprocess.DEVNULL)
        await_(self._listens)
        return self

    def _listens(self):
        assert self._process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def listen(self, *topics):
        return Listener(self.broker, topics)


class Listener:
    def __init__(self, broker, topics):
        self.session, self.messages = Session(broker, ""), []
        self.session.subscribe(*topics)

    def until(self, condition):
        """The latest payload on each topic, once `condition` holds for them."""

        def latest():
            self.session.acknowledge(messages := self.session.receive(0.05))
            self.messages += messages
            payloads = {message.topic: message.payload.decode() for message in self.messages}
            return condition(payloads) and payloads

        return await_(latest)


@pytest.fixture
def mosquitto(program, tmp_path):
    server = Mosquitto(program("mosquitto"), tmp_path)
    yield server
    server.kill()
