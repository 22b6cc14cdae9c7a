"""The runtime: pictures in, detections or output tensors out, on the GPU or the CPU."""
