"""One connection to a broker, driven by the caller's thread. It holds nothing for later: the log does that."""

import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Self

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from motewise.errors import MotewiseError
from motewise.mqtt.broker import VARIABLE, Broker

Say = Callable[[str], None]
_KEEPALIVE_S = 30
_TIMEOUT_S = 30
_SESSION_EXPIRY_S = 30 * 86400
STABLE_S = 60  # a connection that lasted this long resets the backoff
_MAX_PAUSE_S = 15
_MAX_AT_ONCE = 200
_MAX_PACKET_BYTES = 1 << 28  # the protocol's own
_PUBLISH_BYTES = 10  # of a packet, beside its topic and payload
_PERMANENT_REFUSALS = (132, 134, 135, 138, 140)  # CONNACK's reasons that waiting will not cure


class BrokerUnavailable(MotewiseError):
    """The broker cannot be used just now."""


class BrokerRefused(BrokerUnavailable):
    """The broker is there, but the settings are wrong."""


def backoff_s() -> Iterator[float]:
    pause_s = 0.25
    while True:
        yield pause_s
        pause_s = min(2 * pause_s, _MAX_PAUSE_S)


class Session:
    """Connects at once. Everything is QoS 1. With `persistent`, the broker queues messages for an absent client."""

    def __init__(
        self, broker: Broker, client_id: str, will: tuple[str, str] | None = None, persistent: bool = False
    ) -> None:
        self.broker = broker
        self._inbox: list[paho.MQTTMessage] = []
        self._answers: dict[int, list[ReasonCode]] = {}  # reason codes by message id; 0 is the connection's
        self._sent: dict[int, str] = {}
        self.max_packet_bytes = _MAX_PACKET_BYTES
        self._client = client = paho.Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=paho.MQTTv5, manual_ack=True
        )
        client.on_connect = lambda _c, _u, _flags, reason, properties: self._connected(reason, properties)
        client.on_publish = lambda _c, _u, mid, reason, _p: self._answers.update({mid: [reason]})
        client.on_subscribe = lambda _c, _u, mid, reasons, _p: self._answers.update({mid: reasons})
        client.on_message = lambda _c, _u, message: self._inbox.append(message)
        client.max_inflight_messages_set(10)  # within what any usual broker accepts
        if broker.username:
            client.username_pw_set(broker.username, broker.password)
        if broker.tls:
            client.tls_set_context(broker.tls)
        if will:
            client.will_set(*will, qos=1, retain=True)
        properties = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval = _SESSION_EXPIRY_S if persistent else 0
        try:
            self._connect(not persistent, properties)
        except BaseException:
            self.close()
            raise

    def _connect(self, clean: bool, properties: Properties) -> None:
        broker = self.broker
        try:
            self._client.connect(broker.host, broker.port, _KEEPALIVE_S, clean_start=clean, properties=properties)
            self._client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[union-attr]
        except ssl.SSLCertVerificationError as error:
            cure = f"name its authority's file in {VARIABLE}CA, and use the host name that the certificate has"
            raise BrokerRefused(
                f"the certificate of {broker} is not trusted ({error.verify_message}); {cure}"
            ) from None
        except OSError as error:
            raise BrokerUnavailable(
                f"the broker {broker} cannot be reached ({error.strerror or error}); check the URL"
            ) from None
        try:
            (reason,) = self._answer(0)
        except BrokerUnavailable:
            cure = f"check mqtt:// against mqtts://, and whether it wants {VARIABLE}CERT"
            raise BrokerUnavailable(f"the broker {broker} did not answer; {cure}") from None
        if reason.value in _PERMANENT_REFUSALS:
            cure = f"check {VARIABLE}USERNAME and {VARIABLE}PASSWORD, and that it speaks MQTT 5"
            raise BrokerRefused(f"the broker {broker} refused the connection ({reason}); {cure}")
        if reason.is_failure:
            raise BrokerUnavailable(f"the broker {broker} refused the connection ({reason})")

    def _connected(self, reason: ReasonCode, properties: Properties | None) -> None:
        self._answers[0] = [reason]
        self.max_packet_bytes = getattr(properties, "MaximumPacketSize", _MAX_PACKET_BYTES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def disconnect(self) -> None:
        """Disconnect cleanly. After `close` alone, the broker sends the will."""
        self._client.disconnect()

    def close(self) -> None:
        if sock := self._client.socket():
            with suppress(OSError):
                sock.close()

    def _poll(self, wait_s: float) -> None:
        if self._client.loop(wait_s) != paho.MQTT_ERR_SUCCESS:
            raise BrokerUnavailable(f"lost the broker {self.broker}")

    def _answer(self, mid: int) -> list[ReasonCode]:
        deadline_s = time.monotonic() + _TIMEOUT_S
        while mid not in self._answers:
            try:
                self._poll(1)
            except BrokerUnavailable:
                if mid not in self._answers:  # a refusal is an answer, and then the end
                    raise
            if mid not in self._answers and time.monotonic() > deadline_s:
                raise BrokerUnavailable(f"the broker {self.broker} stopped answering")
        return self._answers.pop(mid)

    def subscribe(self, *topics: str) -> None:
        mid = self._client.subscribe([(topic, 1) for topic in topics])[1]
        if mid is None:
            raise BrokerUnavailable(f"lost the broker {self.broker}")
        for topic, reason in zip(topics, self._answer(mid), strict=False):
            if reason.is_failure:
                raise BrokerRefused(f"the broker {self.broker} does not allow reading {topic}; grant this user that")

    def max_payload_bytes(self, topic: str) -> int:
        """The broker disconnects a client that sends more."""
        return self.max_packet_bytes - _PUBLISH_BYTES - len(topic.encode())

    def publish(self, topic: str, payload: str | bytes, retain: bool = False) -> None:
        self._sent[self._client.publish(topic, payload, qos=1, retain=retain).mid] = topic

    def flush(self) -> list[str]:
        """Wait until the broker has all that was published. Returns the topics that it refused."""
        sent, self._sent = self._sent, {}
        return [topic for mid, topic in sent.items() if self._answer(mid)[0].is_failure]

    def receive(self, wait_s: float) -> list[paho.MQTTMessage]:
        """What has come, after at most one wait. Pass the messages to `acknowledge` when they are safe."""
        held = len(self._inbox)
        self._poll(0 if held else wait_s)
        while held < len(self._inbox) < _MAX_AT_ONCE:
            held = len(self._inbox)
            self._poll(0)
        messages, self._inbox = self._inbox, []
        return messages

    def acknowledge(self, messages: list[paho.MQTTMessage]) -> None:
        for message in messages:
            self._client.ack(message.mid, message.qos)
