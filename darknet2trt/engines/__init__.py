"""Engines: a model's graph prepared for TensorRT, the plan built from it, and its metadata."""
