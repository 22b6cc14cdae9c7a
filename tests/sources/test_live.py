"""Live sources through `Detector.stream`, from servers on loopback."""

import itertools
import json
import logging
import os
import threading
import time
import traceback
from contextlib import closing
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import av
import numpy as np
import pytest

import darknet2trt as d2t
from darknet2trt.demo import CFG
from darknet2trt.outputs.page import board, tiles
from darknet2trt.sources.live import connection
from darknet2trt.sources.live import source as live
from darknet2trt.sources.nvdec import decoder as nvdec
from darknet2trt.sources.transfer import Transfer
from tests.cameras import FPS, HttpCamera, RtspCamera, number_of, numbered
from tests.footage import wait_for, write_video
from tests.helpers import DEVICES
from tests.pages import get


@pytest.fixture(scope="module")
def detector():
    with d2t.Detector(CFG, device="cpu") as detector:
        yield detector


@pytest.fixture
def camera():
    with HttpCamera() as camera:
        yield camera


@pytest.fixture(autouse=True)
def _impatient(monkeypatch, caplog):
    monkeypatch.setattr(live, "LONGEST_PAUSE", 0.25)
    caplog.set_level(logging.INFO, "darknet2trt")


class Watcher:
    """Takes results in a thread. At least one source must go on giving them."""

    def __init__(self, results):
        self._seen, self._on = [], True
        self._thread = threading.Thread(target=self._watch, args=(results,), daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._on = False
        self._thread.join(20)

    def _watch(self, results):
        with closing(results):
            for result in itertools.takewhile(lambda _: self._on, results):
                self._seen.append(result)

    def of(self, label):
        return [x for x in self._seen if x.source == label]

    def wait(self, label, count=3):
        enough = len(self.of(label)) + count
        wait_for(lambda: len(self.of(label)) >= enough or not self._thread.is_alive())
        assert self._thread.is_alive()


def shapes(result):
    """How many were found below the frame's number, which may pass for some."""
    return int((result.xyxy[:, 1] > 5).sum())


def assert_never_goes_back(results):
    for values in zip(*((x.frame, x.time, number_of(x.image)) for x in results), strict=True):
        assert list(values) == sorted(values)
    assert len({x.frame for x in results}) == len(results)


@pytest.mark.parametrize("device", DEVICES)
def test_several_kinds_of_stream_at_once(camera, device):
    labels = ("mpegts", "flv", "mjpeg")
    urls = [f"{x}=http://{camera.host}/{x}" for x in labels]
    began = datetime.now(timezone.utc)
    with d2t.Detector(CFG, device=device, batch=1) as detector:
        detector.warm_up()
        with Watcher(detector.stream(urls, images=True, stride=2)) as watcher:
            for label in labels:
                watcher.wait(label)
    for results in map(watcher.of, labels):
        assert_never_goes_back(results)
        assert {(shapes(x), x.frame % 2, x.timestamp.utcoffset()) for x in results} == {
            (7, 0, timedelta(0))
        }
        assert began < results[0].timestamp <= results[-1].timestamp < datetime.now(timezone.utc)


def test_a_slow_caller_gets_the_newest_frame_and_a_count_of_the_rest(detector, camera):
    with closing(detector.stream(f"http://{camera.host}/flv", images=True)) as results:
        first = next(results)
        missed = camera.lens.now
        wait_for(lambda: camera.lens.now > missed + FPS)
        second = next(results)
    assert number_of(second.image) > missed + 2
    assert second.dropped >= second.frame - 1 > first.frame


def test_decoding_that_falls_behind_skips_ahead(detector, camera, monkeypatch):
    def hesitant(*arguments):
        if not resumed:
            time.sleep(1.6)
            resumed.append(camera.lens.now)
        return deliver(*arguments)

    deliver, resumed = Transfer.from_host, []
    monkeypatch.setattr(Transfer, "from_host", hesitant)
    with closing(detector.stream(f"http://{camera.host}/flv", images=True)) as results:
        second = next(itertools.islice(results, 1, None))
    assert number_of(second.image) > resumed[0] - FPS and shapes(second) == 7
    assert second.dropped >= second.frame - 1


@pytest.fixture(params=["http", "rtsp"])
def camera_url(request, tmp_path):
    if request.param == "http":
        yield f"http://{request.getfixturevalue('camera').host}/flv"
    else:
        door = RtspCamera(tmp_path, "secret")
        with door.running():
            yield f"rtsp://admin:secret@{door.host}/door"


def test_a_camera_goes_to_nvdec_and_gives_the_same_objects(gpu, camera_url):
    class Note(d2t.Stage):
        needs_pictures = True

        def process(self, source, result):
            on_nvdec.append(result.picture.layout.steps[1] == 2)  # NV12
            return result

    on_nvdec = []
    with d2t.Detector(CFG, device="cuda", batch=1) as detector:
        detector.warm_up()
        results = detector.stream(camera_url, images=True, stages=[Note()])
        with closing(results):
            seen = list(itertools.islice(results, 8))
    assert_never_goes_back(seen)
    assert all(on_nvdec) and {shapes(x) for x in seen} == {7}


def test_no_frame_is_used_that_has_waited_for_its_decoder(gpu, camera, monkeypatch):
    def slow_start(*arguments):
        time.sleep(0.5)
        start(*arguments)

    start = nvdec.Nvdec.__init__
    monkeypatch.setattr(nvdec.Nvdec, "__init__", slow_start)
    monkeypatch.setattr(live, "_STALE", 0.3)
    source = live.LiveSource(live.Address("gate", "http", f"http://{camera.host}/flv"))
    with gpu, closing(source.read(live.Reading(gpu), 0)) as items:
        _, first = next(items)
    assert source.dropped == first.index > 0


class Recorder(d2t.Sink):
    needs_yuv = True

    def add(self, source, result):
        assert result.pixels is not None


@pytest.mark.parametrize("others", [[], [Recorder()]], ids=["alone", "with another sink"])
def test_a_cameras_frames_leave_the_gpu_only_for_a_viewer(gpu, camera, monkeypatch, others):
    def next_pictures(count):
        return [x.pixels is not None for x in itertools.islice(results, count)]

    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(tiles, "monotonic", lambda: clock.now)
    monkeypatch.setattr(board, "monotonic", lambda: clock.now)
    with (
        d2t.Page(port=0) as page,
        d2t.Detector(CFG, device="cuda", batch=1) as detector,
        closing(detector.stream(f"http://{camera.host}/flv", sinks=[page, *others])) as results,
    ):
        assert next_pictures(3) == [True, bool(others), bool(others)]
        clock.now = 1
        assert next_pictures(2) == [True, bool(others)]
        (state,) = json.loads(get(page, "/state")[1])
        assert (state["frames"], state["pictured"]) == (5, 5 if others else 4)
        assert get(page, "/0.jpg")[0] == 200
        assert next_pictures(2) == [True, True]


@pytest.mark.parametrize("stride", [1, 2])
def test_cameras_that_take_turns_count_what_they_leave_out(camera, monkeypatch, stride):
    """The camera's key frames are five apart, and every other one is refused."""
    reading, refusals = live.Reading(stride=stride), itertools.cycle([False, True])
    admit = reading.shedder.admit
    monkeypatch.setattr(
        reading.shedder, "admit", lambda x: reading.shedder.leave(x) if next(refusals) else admit(x)
    )
    monkeypatch.setattr(camera, "images", lambda: slowly(map(numbered, itertools.count())))
    source = live.LiveSource(live.Address("gate", "http", f"http://{camera.host}/flv"))
    with closing(source.read(reading, 0)) as items:
        frames = list(itertools.islice((frame for _, frame in items), 12))
    assert all(x.index == number_of(x.picture) and x.index % 10 < 5 for x in frames)
    assert [x.time for x in frames] == pytest.approx([x.index / FPS for x in frames])
    assert source.dropped + len(frames) == frames[-1].index // stride + 1


def slowly(items):
    for item in items:
        time.sleep(1 / FPS)
        yield item


def test_a_stream_that_stops_giving_frames_is_reopened(detector, camera, caplog, monkeypatch):
    """As after a change of codec, of which FFmpeg's decoder is not told."""

    def decode(decoder, packet):
        return () if changed.is_set() and len(camera.requests) == 1 else real(decoder, packet)

    real, changed = live.LiveDecoder.decode, threading.Event()
    monkeypatch.setattr(live.LiveDecoder, "decode", decode)
    monkeypatch.setattr(live, "_BARREN", 0.3)
    with Watcher(detector.stream(f"gate=http://{camera.host}/flv")) as watcher:
        watcher.wait("gate")
        changed.set()
        wait_for(lambda: "gate: is back" in caplog.text)
    assert "gate: no video (its video can no longer be decoded)" in caplog.text


@pytest.mark.parametrize("fault", ["ends", "stalls"])
def test_a_lost_stream_is_reopened_while_others_carry_on(
    detector, camera, caplog, monkeypatch, fault
):
    monkeypatch.setattr(connection, "STALL_SECONDS", 1.0)
    with HttpCamera() as other:
        urls = [f"gate=http://{camera.host}/flv", f"yard=http://{other.host}/flv"]
        with Watcher(detector.stream(urls, images=True)) as watcher:
            watcher.wait("gate")
            camera.flowing.clear() if fault == "stalls" else setattr(camera, "status", 503)
            wait_for(lambda: "gate: no video" in caplog.text)
            watcher.wait("yard")
            before, back = len(watcher.of("gate")), camera.lens.now
            camera.status = 200
            camera.flowing.set()
            watcher.wait("gate")
    results = watcher.of("gate")
    assert_never_goes_back(results)
    assert number_of(results[before].image) >= back
    assert results[before].time - results[before - 1].time > 0.2
    assert "gate: is back after a gap of" in caplog.text


def test_attempts_get_rarer_up_to_a_limit_and_are_reported_once(camera, caplog, monkeypatch):
    class Stop(threading.Event):
        def wait(self, pause):
            pauses.append(pause)
            return len(pauses) == 6

    monkeypatch.setattr(live, "LONGEST_PAUSE", 4.0)
    camera.status, pauses = 503, []
    source = live.LiveSource(live.Address("gate", "http", f"http://{camera.host}/flv"))
    assert list(source.read(live.Reading(stop=Stop()), 0)) == []
    assert pauses == [0.5, 1, 2, 4, 4, 4] and len(camera.requests) == 6
    assert caplog.text.count("gate: no video") == 1
    assert source.problem.startswith("No video (Server returned 5")


def test_rtsp_server_that_starts_late_stops_and_restarts(detector, camera, caplog, tmp_path):
    door = RtspCamera(tmp_path, "p@ss!word")
    urls = [f"rtsp://admin:p%40ss!word@{door.host}/door", f"yard=http://{camera.host}/flv"]
    label = f"rtsp://{door.host}/door"
    with Watcher(detector.stream(urls, images=True)) as watcher:
        wait_for(lambda: f"{label}: no video (Connection refused)" in caplog.text)
        with door.running():
            watcher.wait(label)
            caplog.clear()
        wait_for(lambda: f"{label}: no video" in caplog.text)
        watcher.wait("yard")
        before, back = len(watcher.of(label)), door.lens.now
        with door.running():
            watcher.wait(label)
            with pytest.raises(d2t.SourceError, match="Check the user name and password"):
                next(detector.stream(f"rtsp://admin:wrong@{door.host}/door"))
    results = watcher.of(label)
    assert_never_goes_back(results)
    assert number_of(results[before].image) >= back and shapes(results[-1]) == 7
    assert f"{label}: is back after a gap of" in caplog.text and "ss!word" not in caplog.text


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [("flv", 401, "password"), ("a.mp4", 200, "404"), ("page", 200, "URL of the video itself")],
)
def test_what_waiting_cannot_cure_is_an_error_without_the_password(
    detector, camera, caplog, name, status, message
):
    camera.status, camera.files["page"] = status, b"<html>Welcome</html>"
    url = f"http://me:secret@{camera.host}/{name}?token=secret"
    with pytest.raises(d2t.SourceError, match=message) as caught:
        next(detector.stream(url))
    assert camera.requests[0] == f"/{name}?token=secret"
    assert "secret" not in "".join(traceback.format_exception(caught.value)) + caplog.text
    assert caught.value.__context__ is None


@pytest.mark.skipif(os.path.exists("/dev/video250"), reason="there is such a camera")
def test_a_missing_webcam(detector):
    with pytest.raises(d2t.SourceError, match="camera is connected"):
        next(detector.stream(250))


@pytest.mark.parametrize("device", DEVICES)
def test_a_webcams_raw_frames(monkeypatch, tmp_path, device):
    """A file of YUYV frames stands in for the driver."""
    frame = av.VideoFrame.from_ndarray(numbered(5), "bgr24").reformat(format="yuyv422")
    (tmp_path / "raw").write_bytes(frame.to_ndarray().tobytes() * 3)
    options = {"video_size": "320x180", "pixel_format": "yuyv422"}
    monkeypatch.setattr(
        connection, "open_stream", lambda *_: av.open(tmp_path / "raw", "r", "rawvideo", options)
    )
    with (
        d2t.Detector(CFG, device=device, batch=1) as detector,
        closing(detector.stream("desk=0", images=True)) as results,
    ):
        result = next(results)
    assert (result.source, number_of(result.image), shapes(result)) == ("desk", 5, 7)


def test_a_finished_playlist_is_played_once(detector, camera, tmp_path):
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:0.8,\na.ts\n#EXT-X-ENDLIST\n"
    segment = write_video(tmp_path / "a.ts", [numbered(n) for n in range(20)])
    camera.files |= {"a.m3u8": playlist.encode(), "a.ts": segment.read_bytes()}
    results = list(detector.stream(f"http://{camera.host}/a.m3u8", images=True))
    assert_never_goes_back(results)
    assert number_of(results[-1].image) == 19 and camera.requests.count("/a.ts") == 1


@pytest.mark.parametrize(
    ("name", "announced"), [("a.mp4", True), ("a.ts", True), ("a.mkv", False), ("a.mp4", False)]
)
def test_a_file_over_http_is_read_once_in_full(detector, camera, tmp_path, name, announced):
    images = [numbered(number) for number in range(20)]
    for image in images:  # Too large for FFmpeg to find an index at the end within its buffer.
        image[100:] = np.random.default_rng(number_of(image)).integers(0, 255, (80, 320, 1))
    camera.files[name] = write_video(tmp_path / name, images).read_bytes()
    camera.announces_length = announced
    results = list(detector.stream(f"http://{camera.host}/{name}", images=True))
    assert [(x.frame, number_of(x.image)) for x in results] == [(n, n) for n in range(20)]
    assert results[-1].time == pytest.approx(0.76) and results[-1].timestamp is None


def test_a_file_over_http_that_breaks_off_is_an_error(detector, camera, tmp_path):
    data = write_video(tmp_path / "a.mp4", options={"movflags": "faststart"}).read_bytes()
    camera.files["a.mp4"] = data[: len(data) * 3 // 4]
    with pytest.raises(d2t.SourceError, match=r"/a\.mp4: is damaged"):
        list(detector.stream(f"http://{camera.host}/a.mp4"))


def test_a_file_that_looks_like_a_stream_is_not_replayed(detector, camera, tmp_path):
    path = write_video(tmp_path / "a.ts", [numbered(n) for n in range(20)], range(0, 20000, 1000))
    camera.files["a.ts"], camera.announces_length = path.read_bytes(), False
    results = list(detector.stream(f"http://{camera.host}/a.ts", images=True))
    assert_never_goes_back(results)
    assert results and len(camera.requests) == 2
