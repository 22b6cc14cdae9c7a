"""Backends translate ops, and know no file format."""

INPUT = "images"
"""The name of every exported network's input."""
