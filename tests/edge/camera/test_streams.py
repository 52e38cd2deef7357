import json
import signal
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import pytest

from chiedge.camera.loop import watch
from tests.edge.camera.fakes import RED, SquareDetector, scene
from tests.edge.camera.servers import PASSWORD, RtspCamera, free_port


@pytest.fixture
def camera(need, tmp_path):
    need("mediamtx", "ffmpeg")
    camera = RtspCamera(tmp_path, lambda n: scene((60, 60, RED)))
    camera.start()
    yield camera
    camera.kill()


def read_until(process, wanted):
    """The first line that `wanted` accepts. The process is killed if none comes."""
    timer = threading.Timer(60, process.kill)
    timer.start()
    try:
        for line in process.stdout:
            assert PASSWORD not in line
            if wanted(record := json.loads(line)):
                return record
        pytest.fail(process.stderr.read())
    finally:
        timer.cancel()


def test_a_restarted_server_is_picked_up_again_at_its_new_resolution(camera, spawn):
    process = spawn("--source", camera.url)
    before = read_until(process, lambda record: record["detections"])
    camera.kill()
    camera.scene = lambda n: scene((200, 160, RED), size=(320, 240))
    camera.start()
    after = read_until(process, lambda record: record["width"] == 320)
    assert after["frame"] > before["frame"]
    assert [found["xyxy"] for found in after["detections"]] == [
        pytest.approx([200, 160, 224, 184], abs=2)
    ]
    process.terminate()
    errors = process.communicate(timeout=30)[1]
    assert process.returncode == 0
    assert f"127.0.0.1:{camera.port}" in errors and PASSWORD not in errors


def test_a_stalled_server_goes_offline_without_ending_the_event(camera, spawn):
    process = spawn("--source", camera.url, "--events-only", "--timeout", 2)
    assert read_until(process, lambda record: record["event"] == "appear")["class"] == "red"
    camera.server.send_signal(signal.SIGSTOP)
    assert read_until(process, bool)["event"] == "offline"
    camera.server.send_signal(signal.SIGCONT)
    assert read_until(process, bool)["event"] == "online"


def test_a_wrong_password_is_reported_without_being_shown(camera, spawn):
    process = spawn("--source", camera.url.replace(PASSWORD, PASSWORD + "x"), "--events-only")
    assert read_until(process, bool)["event"] == "offline"
    process.terminate()
    (message,) = process.communicate(timeout=30)[1].splitlines()
    assert "password" in message and PASSWORD not in message


def test_an_absent_server_is_reported_without_the_password_in_its_query(spawn):
    process = spawn("--source", f"http://127.0.0.1:{free_port()}/?pwd={PASSWORD}", "--events-only")
    assert read_until(process, bool)["event"] == "offline"
    process.terminate()
    assert PASSWORD not in process.communicate(timeout=30)[1]


class MotionJpeg(BaseHTTPRequestHandler):
    def do_GET(self):
        jpeg = cv2.imencode(".jpg", scene((60, 60, RED)))[1].tobytes()
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
        with suppress(OSError):
            while True:
                self.wfile.write(head + jpeg + b"\r\n")
                time.sleep(0.02)


def test_an_http_stream_drops_the_frames_that_a_slow_reader_misses():
    with ThreadingHTTPServer(("127.0.0.1", 0), MotionJpeg) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/stream"
        with closing(watch(SquareDetector(), url)) as results:
            first = next(results)
            time.sleep(1)
            second = next(results)
    assert second.detections.class_id.tolist() == [0]
    assert second.frame.dropped == second.frame.number - 1 > first.frame.dropped
