"""Runs an engine from plain TensorRT and PyCUDA, with nothing of darknet2trt.

darknet2trt convert yolov4-tiny -o tiny.engine --decode layers
python tensorrt_pycuda.py tiny.engine dog.jpg
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
import pycuda.autoprimaryctx  # noqa: F401 (makes the context)
import pycuda.driver as cuda

engine_path, image_path = sys.argv[1:]
about = json.loads(Path(f"{engine_path}.json").read_text())
trt = __import__(about["tensorrt_package"])  # tensorrt or tensorrt_rtx

runtime = trt.Runtime(trt.Logger(trt.Logger.ERROR))
engine = runtime.deserialize_cuda_engine(Path(engine_path).read_bytes())
context, stream = engine.create_execution_context(), cuda.Stream()
context.set_input_shape("images", (1, *about["input_shape"]))

host, device = {}, {}
for name in ("images", "boxes", "scores"):
    host[name] = cuda.pagelocked_empty(tuple(context.get_tensor_shape(name)), np.float32)
    device[name] = cuda.mem_alloc(host[name].nbytes)
    context.set_tensor_address(name, int(device[name]))

image, size = cv2.imread(image_path), about["input_shape"][:0:-1]
host["images"][0] = cv2.resize(image, size)[:, :, ::-1].transpose(2, 0, 1) / 255
cuda.memcpy_htod_async(device["images"], host["images"], stream)
context.execute_async_v3(stream.handle)
for name in ("boxes", "scores"):
    cuda.memcpy_dtoh_async(host[name], device[name], stream)
stream.synchronize()

rows, labels = np.nonzero(host["scores"][0] > 0.25)
scores = host["scores"][0, rows, labels]
boxes = host["boxes"][0, rows] * np.tile(np.divide(image.shape[1::-1], size), 2)
corner_and_size = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
for i in cv2.dnn.NMSBoxesBatched(corner_and_size, scores, labels.astype(np.int32), 0.25, 0.45):
    name = about["names"][labels[i]] if about["names"] else labels[i]
    print(name, f"{scores[i]:.2f}", *boxes[i].round().astype(int))

del context, engine, runtime  # Before PyCUDA drops the context that they live in.
