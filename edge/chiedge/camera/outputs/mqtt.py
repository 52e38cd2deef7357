"""Events over MQTT. paho's thread does all the networking, so the loop never waits for it."""

import json
import logging
import socket
import threading
import time
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from chiedge.camera.loop import Result
from chiedge.camera.outputs.base import Output
from chiedge.camera.redact import redact
from chiedge_runtime.errors import ChiedgeError

log = logging.getLogger(__name__)

PORTS = {"mqtt": 1883, "mqtts": 8883}
BACKLOG = 100
"""Events kept for a broker that is away. Later ones are lost, but the counts are sent anew."""
KEEPALIVE = 15
FAREWELL_SECONDS = 2.0


class Mqtt(Output):
    """Publishes TOPIC/events, and retains TOPIC/status, TOPIC/source and TOPIC/counts."""

    def __init__(self, url: str, topic: str | None) -> None:
        self._name = redact(url)
        try:
            parts = urlsplit(url)
            host, port = parts.hostname, parts.port or PORTS[parts.scheme]
            if not host or parts.scheme not in PORTS or parts.path.strip("/"):
                raise ValueError
            if parts.query or parts.fragment or not host.encode("idna"):
                raise ValueError
        except (ValueError, KeyError):
            raise ChiedgeError(
                "mqtt: expected mqtt://[USER:PASSWORD@]HOST[:PORT] or mqtts://..., "
                "with any / ? or # in the password percent-encoded"
            ) from None
        self._topic = topic or f"chiedge/{socket.gethostname()}"
        self._state: dict[str, str] = {}
        self._state_lock = threading.Lock()
        self._trouble: str | None = None
        self._overflowed = False

        client = self._client = Client(CallbackAPIVersion.VERSION2)
        if parts.username:
            client.username_pw_set(unquote(parts.username), unquote(parts.password or "") or None)
        if parts.scheme == "mqtts":
            client.tls_set()
        client.will_set(f"{self._topic}/status", "offline", qos=1, retain=True)
        client.max_queued_messages_set(BACKLOG)
        client.reconnect_delay_set(1, 10)
        client.on_connect = lambda _client, _data, _flags, reason, _extra: self._connected(reason)
        client.on_connect_fail = lambda _client, _data: self._complain("cannot be reached")
        self._retain("status", "online")
        client.connect_async(host, port, KEEPALIVE)
        client.loop_start()

    def write(self, result: Result) -> None:
        for event in result.event_records():
            self._publish_event(event)
        self._retain("source", "online")
        self._retain("counts", json.dumps(result.counts))

    def source_changed(self, event: dict[str, str]) -> None:
        self._publish_event(event)
        self._retain("source", event["event"])

    def close(self) -> None:
        """Deliver the last events and say goodbye, but wait only briefly for a broker."""
        farewell = threading.Thread(target=self._disconnect, daemon=True)
        farewell.start()
        farewell.join(FAREWELL_SECONDS + 1)

    def _disconnect(self) -> None:
        deadline = time.monotonic() + FAREWELL_SECONDS
        while not (self._client.is_connected() or self._trouble) and time.monotonic() < deadline:
            time.sleep(0.02)  # a short file can end before the first connection is made
        self._retain("status", "offline")
        # Its acknowledgement follows those of all earlier events.
        goodbye = self._client.publish(f"{self._topic}/status", "offline", qos=1, retain=True)
        if goodbye.rc == 0:
            goodbye.wait_for_publish(max(0.01, deadline - time.monotonic()))
        self._client.disconnect()
        self._client.loop_stop()

    def _publish_event(self, event: Mapping[str, object]) -> None:
        sent = self._client.publish(f"{self._topic}/events", json.dumps(event), qos=1)
        overflowed = sent.rc == sent.rc.MQTT_ERR_QUEUE_SIZE
        if overflowed and not self._overflowed:
            log.warning("%s: %d events are waiting; dropping later ones", self._name, BACKLOG)
        self._overflowed = overflowed

    def _retain(self, name: str, payload: str) -> None:
        """State is never queued: only its latest value matters, and each connection resends it."""
        with self._state_lock:
            if self._state.get(name) != payload:
                self._state[name] = payload
                if self._client.is_connected():
                    self._client.publish(f"{self._topic}/{name}", payload, retain=True)

    def _connected(self, reason: ReasonCode) -> None:
        if reason.is_failure:
            self._complain(f"refuses the connection ({reason})")
            return
        log.info("%s: connected", self._name)
        self._trouble = None
        with self._state_lock:
            for name, payload in self._state.items():
                self._client.publish(f"{self._topic}/{name}", payload, retain=True)

    def _complain(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.warning("%s: %s; trying again until it answers", self._name, trouble)
        self._trouble = trouble
