"""One Detector behind a threaded web server, on this machine only.

python web_service.py yolov4-tiny 8000
curl --data-binary @dog.jpg http://127.0.0.1:8000
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np

import darknet2trt as d2t

MAX_BYTES = 32 << 20


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or not 0 < int(length) <= MAX_BYTES:
            return self.send_error(400, f"Send an image of at most {MAX_BYTES} bytes")
        frame = cv2.imdecode(
            np.frombuffer(self.rfile.read(int(length)), np.uint8), cv2.IMREAD_COLOR
        )
        if frame is None:
            return self.send_error(400, "That is not an image")
        found = detect(frame)  # Each request has its own thread.
        reply = {"names": found.names, "boxes": found.xyxy.tolist()}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


model, port = sys.argv[1:]
with (
    d2t.Detector(model) as detect,
    ThreadingHTTPServer(("127.0.0.1", int(port)), Handler) as server,
):
    detect.warm_up()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
