"""Detects on frames that PyTorch holds on the GPU, without copying them.

python pytorch_frames.py yolov4-tiny dog.jpg
"""

import sys

import cv2
import torch

import darknet2trt as d2t

model, image_path = sys.argv[1:]
frame = torch.from_numpy(cv2.imread(image_path)).cuda()

with d2t.Detector(model, device="cuda") as detect:
    # The flip may still be running: the detector waits for PyTorch's current stream.
    for found in detect([frame, frame.flip(1)]):
        print(*sorted(found.names))
