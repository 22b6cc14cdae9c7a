"""Detects in every video of an archive on a Ray cluster, with one Detector for each GPU.

    python examples/ray_archive.py yolov4.engine /data/videos /data/objects --address auto

Each video gives one file of JSON lines, which gets its name only once it is whole. So a killed
worker's video starts again with nothing lost or doubled, and a second run does only what is
missing. Every node must see the model and both folders at the same paths.
"""

import argparse
import json
import os
import shutil
import sys
import uuid
from collections import deque
from pathlib import Path

import ray

import darknet2trt as d2t

VIDEO_SUFFIXES = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".ts", ".webm"}
UNFINISHED = ".unfinished"


# A worker always comes back, but a video that kills it three times is given up.
@ray.remote(max_restarts=-1, max_task_retries=2)
class Worker:
    def __init__(self, model: str, device: str, conf: float) -> None:
        self.detector = d2t.Detector(model, device=device, conf=conf)  # Ray shows it one GPU.

    def ready(self) -> str:
        return repr(self.detector)

    def process(self, video: Path, result: Path, unfinished: Path) -> int:
        scratch, frames = unfinished / f"{os.getpid()}-{uuid.uuid4().hex}", 0
        with scratch.open("w", encoding="utf-8") as file:
            for found in self.detector.stream(video):
                file.write(json.dumps(record(found)) + "\n")
                frames += 1
            file.flush()
            os.fsync(file.fileno())
        result.parent.mkdir(parents=True, exist_ok=True)
        scratch.replace(result)
        return frames


def record(found: d2t.Result) -> dict[str, object]:
    """A line as `darknet2trt detect --json` writes it."""
    columns = found.class_id.tolist(), found.names, found.confidence.tolist(), found.xyxy.tolist()
    keys = ("class_id", "name", "score", "box")
    place = {key: getattr(found, key) for key in ("source", "frame", "time", "width", "height")}
    rows = zip(*columns, strict=True)
    return place | {"detections": [dict(zip(keys, row, strict=True)) for row in rows]}


def start_workers(model: str, conf: float, cpu_workers: int, most: int) -> list[Worker]:
    """One for each GPU of the cluster, or `cpu_workers` that use none."""
    count = min(cpu_workers or int(ray.cluster_resources().get("GPU", 0)), most)
    if not count:
        raise d2t.Error("The cluster has no GPU. To run without, give --cpu-workers N.")
    needs, device = ({"num_cpus": 0}, "cpu") if cpu_workers else ({"num_gpus": 1}, "cuda")
    workers = [Worker.options(**needs).remote(model, device, conf) for _ in range(count)]
    for description in ray.get([worker.ready.remote() for worker in workers]):
        print(f"started {description}", file=sys.stderr)
    return workers


def process_all(workers: list[Worker], jobs: dict[Path, Path], unfinished: Path) -> int:
    """Hands each worker its next video when it is free. Returns how many videos failed."""
    waiting, idle, running, failures = deque(jobs), deque(workers), {}, 0
    while waiting or running:
        while waiting and idle:
            video, worker = waiting.popleft(), idle.popleft()
            running[worker.process.remote(video, jobs[video], unfinished)] = video, worker
        (task,), _ = ray.wait(list(running))
        video, worker = running.pop(task)
        idle.append(worker)
        try:
            print(f"{video}: {ray.get(task)} frames", flush=True)
        except ray.exceptions.RayError as error:
            print(f"error: {video}: {getattr(error, 'cause', None) or error}", file=sys.stderr)
            failures += 1
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="an engine, a cfg or a well-known name")
    parser.add_argument("archive", type=Path, help="a folder of videos, with any subfolders")
    parser.add_argument("out", type=Path, help="the folder for the results")
    parser.add_argument("--address", default="local", help="a running cluster's, or `auto`")
    parser.add_argument("--cpu-workers", type=int, default=0, metavar="N")
    parser.add_argument("--conf", type=float, default=0.25)
    options = parser.parse_args()

    archive, out = options.archive.resolve(), options.out.resolve()
    videos = sorted(x for x in archive.rglob("*") if x.suffix.lower() in VIDEO_SUFFIXES)
    if not videos:
        parser.error(f"{archive} holds no videos")
    results = {video: out / f"{video.relative_to(archive)}.jsonl" for video in videos}
    jobs = {video: result for video, result in results.items() if not result.exists()}
    print(f"{len(jobs)} of {len(videos)} videos are still to do", file=sys.stderr)
    if not jobs:
        return 0

    model = os.path.abspath(options.model) if os.path.exists(options.model) else options.model
    try:
        (out / UNFINISHED).mkdir(parents=True, exist_ok=True)
        ray.init(options.address, include_dashboard=False, logging_level="warning")
        workers = start_workers(model, options.conf, options.cpu_workers, len(jobs))
        return 1 if process_all(workers, jobs, out / UNFINISHED) else 0
    except (d2t.Error, ray.exceptions.RayError, OSError) as error:
        print(f"error: {str(error).strip().splitlines()[-1]}", file=sys.stderr)
        return 1
    finally:
        ray.shutdown()
        shutil.rmtree(out / UNFINISHED, ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main())
