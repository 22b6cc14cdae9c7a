"""Sources of frames, and sinks for results."""
