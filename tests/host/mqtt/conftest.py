import time

import pytest

from motewise.mqtt.session import Session
from tools import mosquitto as mosquitto_server


def await_(condition):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


class Mosquitto(mosquitto_server.Mosquitto):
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
            payloads = {message.topic: message.payload.decode(errors="replace") for message in self.messages}
            return condition(payloads) and payloads

        return await_(latest)


@pytest.fixture
def mosquitto(program, tmp_path):
    server = Mosquitto(program("mosquitto"), tmp_path)
    yield server
    server.kill()
