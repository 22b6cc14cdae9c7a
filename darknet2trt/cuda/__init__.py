"""The CUDA driver and NVRTC. Nothing here loads either until it is called."""
