"""TensorRT 10.3 and later, 11 and TensorRT-RTX, through the calls that they share."""
