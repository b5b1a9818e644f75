"""The connection to the broker, which a background thread opens and reopens."""

import hashlib
import json
import logging
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, NoReturn

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from station.config.schema import MqttConfig
from station.core.errors import InputError

log = logging.getLogger(__name__)

OFFLINE = json.dumps({"state": "offline"})
NO_CONNACK_PROBLEM = "does not answer; check mqtt.port, mqtt.tls and the certificates"
KEEPALIVE_S = 30
MQTT5_PROBE_TIMEOUT_S = 3.0
DISCONNECT_TIMEOUT_S = 5.0
RECONNECT_DELAYS_S = (1, 8)
DEFAULT_RECEIVE_MAXIMUM = 20  # mosquitto's


def format_topic(station_id: str, subtopic: str) -> str:
    """Return the full topic of one of a station's topics."""
    return f"chingolo/{station_id}/{subtopic}"


def derive_client_id(station_id: str, installation_id: str) -> str:
    """Return an id that is stable across restarts, and of the 23 alphanumerics that every broker accepts.

    The broker ends a client's old session, and sends its last will, before it accepts a new one of that id.
    """
    digest = hashlib.sha256(f"{station_id}/{installation_id}".encode())
    return f"chingolo{digest.hexdigest()[:15]}"


@dataclass(frozen=True, kw_only=True)
class Session:
    """One network connection. Messages that are unacknowledged when it ends must be published again."""

    client: Client
    acknowledgements: SimpleQueue[tuple[int, ReasonCode]] = field(default_factory=SimpleQueue)

    def publish(self, topic: str, payload: bytes) -> int:
        """Publish with QoS 1, and return the message id that `acknowledgements` will report."""
        return self.client.publish(topic, payload, qos=1).mid


class MqttConnection:
    """Uses MQTT 5, whose acknowledgements report refusals, or 3.1.1 to a broker that lacks it."""

    def __init__(self, config: MqttConfig, client_id: str, status_topic: str | None = None) -> None:
        """`status_topic` gets `offline`, retained, on close and as the last will."""
        create_client(config)  # fails now if a password or certificate file is bad
        self.session: Session | None = None
        self.problem: str | None = None
        self._config = config
        self._client_id = client_id
        self._status_topic = status_topic
        self._subscriptions: dict[str, tuple[Callable[[bytes], None], bool]] = {}
        self._retained: dict[str, str] = {}
        self._retained_lock = threading.Lock()
        self._receive_maximum = DEFAULT_RECEIVE_MAXIMUM
        self._supports_mqtt5 = False
        self._close_event = threading.Event()
        self._thread = threading.Thread(target=self._maintain_connection, daemon=True)

    def subscribe(self, topic: str, receive: Callable[[bytes], None], *, with_retained: bool = False) -> None:
        """Call `receive` with each message on `topic`. Call this before `start`.

        Args:
            with_retained: Include the retained message, which may be months old.
        """
        self._subscriptions[topic] = receive, with_retained

    def publish_retained(self, topic: str, payload: str) -> None:
        """Publish a retained message now if it has changed, and again at every connection."""
        with self._retained_lock:
            session = self.session
            if session and payload != self._retained.get(topic):
                # QoS 0: a message that was queued would arrive after a newer one.
                session.client.publish(topic, payload, retain=True)
            self._retained[topic] = payload

    def start(self) -> None:
        """Connect in the background, and reconnect until `close`."""
        self._thread.start()

    def close(self) -> None:
        """Publish the offline status, and disconnect."""
        self._close_event.set()
        session = self.session
        if self._status_topic:
            self.publish_retained(self._status_topic, OFFLINE)  # a clean disconnection cancels the last will
        if session:  # otherwise the thread may be blocked in a connection attempt
            session.client.disconnect()
            self._thread.join(DISCONNECT_TIMEOUT_S)

    def _maintain_connection(self) -> None:
        delay_s, max_delay_s = RECONNECT_DELAYS_S
        while not self._close_event.is_set():
            try:
                reason = self._run_session(MQTTProtocolVersion.MQTTv5)
                # A 3.1.1 broker answers with this code, closes the connection, or waits for more bytes.
                if not self._supports_mqtt5 and (reason is None or reason == "Unsupported protocol version"):
                    reason = self._run_session(MQTTProtocolVersion.MQTTv311)
            except (OSError, UnicodeError, InputError) as error:
                self._report_problem(_describe_connection_error(error))
            else:
                if reason is None:
                    self._report_problem(NO_CONNACK_PROBLEM)
                elif reason.is_failure:
                    self._report_problem(
                        f"refused the station ({reason}); check mqtt.username and mqtt.password_file"
                    )
                else:
                    delay_s = RECONNECT_DELAYS_S[0]
            self._close_event.wait(delay_s)
            delay_s = min(2 * delay_s, max_delay_s)

    def _run_session(self, protocol: MQTTProtocolVersion) -> ReasonCode | None:
        """Connect, and block until the connection ends. Return the CONNACK's reason code, if one came."""
        session = Session(client=create_client(self._config, self._client_id, protocol, reconnect=False))
        client = session.client
        reasons: list[ReasonCode] = []
        disconnect_event = threading.Event()

        def on_connect(_client: Client, _data: Any, _flags: Any, reason: ReasonCode, properties: Any) -> None:
            reasons.append(reason)
            if not reason.is_failure:
                self._supports_mqtt5 |= protocol is MQTTProtocolVersion.MQTTv5
                self._start_session(session, properties)

        if self._status_topic:
            client.will_set(self._status_topic, OFFLINE, qos=1, retain=True)
        client.max_inflight_messages = self._receive_maximum
        client.on_connect = on_connect
        client.on_disconnect = lambda *_: disconnect_event.set()
        client.on_message = self._on_message
        # Only a queue is touched here: paho holds its own lock during this call.
        client.on_publish = lambda _client, _data, mid, reason, _: session.acknowledgements.put((mid, reason))
        client.connect(*self._config.address, keepalive=KEEPALIVE_S)
        client.loop_start()
        is_probing = protocol is MQTTProtocolVersion.MQTTv5 and not self._supports_mqtt5
        if is_probing and not disconnect_event.wait(MQTT5_PROBE_TIMEOUT_S) and not reasons:
            client.disconnect()
        disconnect_event.wait()
        if self.session:
            self.session = None
            self._report_problem("closed the connection; check the network")
        client.loop_stop()
        return next(iter(reasons), None)

    def _start_session(self, session: Session, properties: Properties | None) -> None:
        # paho ignores the broker's Receive Maximum, and cannot change its own limit while connected.
        receive_maximum = getattr(properties, "ReceiveMaximum", self._receive_maximum)
        if receive_maximum < self._receive_maximum or self._close_event.is_set():
            self._receive_maximum = receive_maximum
            session.client.disconnect()
            return
        for topic in self._subscriptions:
            session.client.subscribe(topic)
        with self._retained_lock:
            for topic, payload in self._retained.items():
                session.client.publish(topic, payload, retain=True)
            self.session = session
        self.problem = None
        if self._status_topic:
            version = "5" if session.client.protocol is MQTTProtocolVersion.MQTTv5 else "3.1.1"
            log.info("Connected to the broker at %s:%d, with MQTT %s", *self._config.address, version)

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        receive, with_retained = self._subscriptions.get(message.topic, (None, False))
        if receive and (with_retained or not message.retain):
            receive(bytes(message.payload))

    def _report_problem(self, problem: str) -> None:
        if problem != self.problem and self._status_topic and not self._close_event.is_set():
            log.warning("The broker at %s:%d %s. Songs wait in the outbox.", *self._config.address, problem)
        self.problem = problem


def create_client(
    config: MqttConfig,
    client_id: str = "",
    protocol: MQTTProtocolVersion = MQTTProtocolVersion.MQTTv311,
    *,
    reconnect: bool = True,
    is_persistent: bool = False,
) -> Client:
    """Return an unconnected client. A persistent one acknowledges manually, and messages queue for it."""
    client = Client(
        CallbackAPIVersion.VERSION2,
        client_id,
        clean_session=False if is_persistent else None,
        protocol=protocol,
        reconnect_on_failure=reconnect,
        manual_ack=is_persistent,
    )
    client.reconnect_delay_set(*RECONNECT_DELAYS_S)
    if config.username:
        password = (
            config.password_file.read_text("utf-8-sig").rstrip("\r\n") if config.password_file else None
        )
        client.username_pw_set(config.username, password)
    if config.is_encrypted:
        client.tls_set_context(_create_tls_context(config))
    return client


def _create_tls_context(config: MqttConfig) -> ssl.SSLContext:
    def refuse_passphrase() -> NoReturn:
        path = config.key_file or config.certificate_file
        raise InputError(
            f"{path}: the key has a passphrase; remove it with openssl pkey -in KEY -out NEW_KEY"
        )

    try:
        context = ssl.create_default_context(cafile=config.ca_file)
        if config.certificate_file:
            context.load_cert_chain(config.certificate_file, config.key_file, refuse_passphrase)
    except OSError as error:
        paths = ", ".join(
            str(path) for path in (config.ca_file, config.certificate_file, config.key_file) if path
        )
        raise InputError(f"{paths}: {error.strerror}; mqtt needs readable PEM files") from None
    # Python 3.13 also demands RFC 5280's extensions, which the certificates of mosquitto-tls(7) lack.
    # The chain and the host name are still verified.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _describe_connection_error(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"has a certificate that is not trusted ({error.verify_message}); check mqtt.ca_file"
    return f"cannot be reached ({getattr(error, 'strerror', None) or error}); check the network and mqtt.host"
