import json
import signal
import tracemalloc
from contextlib import closing

import pytest

from chiedge import ChiedgeError
from tests.edge.camera.fakes import result
from tests.edge.camera.servers import PASSWORD, Broker, wait_until

paho = pytest.importorskip("paho.mqtt.client")

from chiedge.camera.outputs.mqtt import BACKLOG, Mqtt  # noqa: E402


@pytest.fixture
def broker(need, tmp_path):
    need("mosquitto", "mosquitto_passwd")
    broker = Broker(tmp_path)
    broker.start()
    yield broker
    broker.kill()


@pytest.fixture
def subscribe(broker):
    """Returns the payloads under each topic, as they come."""
    clients = []

    def subscribe():
        heard, ready = {}, []
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.username_pw_set(broker.user, broker.password)
        client.on_subscribe = lambda *_: ready.append(True)
        client.on_message = lambda _, __, message: heard.setdefault(message.topic, []).append(
            message.payload.decode()
        )
        client.connect("127.0.0.1", broker.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        clients.append(client)
        wait_until(lambda: ready)
        return heard

    yield subscribe
    for client in clients:
        client.disconnect()
        client.loop_stop()


def latest(heard, topic):
    return heard.get(topic, [None])[-1]


def test_the_broker_hears_every_event_that_is_printed(broker, subscribe, chiedge, clip):
    heard = subscribe()
    outcome = chiedge(
        "run", "--source", clip, "--events-only", "--mqtt", broker.url, "--mqtt-topic", "t"
    )
    wait_until(lambda: latest(heard, "t/status") == "offline")
    printed = [line for line in outcome.stdout.splitlines() if line.startswith("{")]
    assert heard["t/events"] == printed != []
    assert PASSWORD not in outcome.output
    retained = subscribe()
    assert json.loads(wait_until(lambda: latest(retained, "t/counts"))) == {"red": 0, "green": 1}


def test_the_will_tells_of_a_killed_loop(broker, subscribe, spawn, clip):
    heard = subscribe()
    process = spawn("--source", clip, "--max-fps", 1, "--mqtt", broker.url, "--mqtt-topic", "t")
    wait_until(lambda: latest(heard, "t/status") == "online")
    process.kill()
    wait_until(lambda: latest(heard, "t/status") == "offline")


def test_a_class_name_is_never_part_of_a_topic(broker, subscribe):
    heard = subscribe()
    with closing(Mqtt(broker.url, "t")) as output:
        output.write(result(name="a/#+é", event="appear"))
        assert json.loads(wait_until(lambda: latest(heard, "t/events")))["class"] == "a/#+é"
    assert set(heard) <= {"t/events", "t/status", "t/source", "t/counts"}


def test_a_stalled_broker_neither_blocks_nor_fills_memory(broker, subscribe, caplog):
    heard = subscribe()
    with closing(Mqtt(broker.url, "t")) as output:
        wait_until(lambda: latest(heard, "t/status"))
        broker.process.send_signal(signal.SIGSTOP)
        event = result(event="appear")
        for _ in range(2 * BACKLOG):
            output.write(event)
        tracemalloc.start()
        for _ in range(2000):
            output.write(event)
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        broker.process.send_signal(signal.SIGCONT)
        wait_until(lambda: len(heard.get("t/events", ())) == BACKLOG)
    assert held < 100_000
    assert caplog.text.count("dropping") == 1


def test_a_broker_that_starts_late_gets_the_latest_counts(broker, subscribe, caplog):
    broker.kill()
    with closing(Mqtt(broker.url, "t")) as output:
        output.write(result(count=1))
        output.write(result(count=2))
        wait_until(lambda: "cannot be reached" in caplog.text)
        broker.start()
        heard = subscribe()
        assert wait_until(lambda: heard.get("t/counts")) == ['{"red": 2}']


def test_a_wrong_password_is_reported_without_being_shown(broker, caplog):
    with closing(Mqtt(broker.url.replace("%2F", ""), "t")):
        wait_until(lambda: "refuses" in caplog.text)
    assert PASSWORD not in caplog.text


@pytest.mark.parametrize(
    "url", ["127.0.0.1", "http://127.0.0.1:1", f"mqtt://pi:{PASSWORD}/x@127.0.0.1"]
)
def test_a_bad_url_is_refused_without_being_shown(url):
    with pytest.raises(ChiedgeError, match="expected mqtt://") as refusal:
        Mqtt(url, "t")
    assert PASSWORD not in str(refusal.value)
