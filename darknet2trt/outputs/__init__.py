"""Sinks for results: JSON lines, Darknet's own files, annotated pictures and video."""
