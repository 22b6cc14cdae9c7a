"""darknet2trt beside its baselines, in one run. `python -m benchmarks --help` lists the parts."""
