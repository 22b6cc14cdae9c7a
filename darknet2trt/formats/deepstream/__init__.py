"""DeepStream-Yolo's files: its dialect of `.cfg`, and the weights in a `.wts`."""
