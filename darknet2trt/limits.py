"""Size limits on models, checked before anything of that size is allocated."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What `load` accepts. The defaults are far above any published Darknet model."""

    text_bytes: int = 8 << 20
    """Size of a cfg, names or data file."""
    weight_bytes: int = 8 << 30
    """Size of a weight file."""
    layers: int = 5000
    """Sections after `[net]`."""
    parameters: int = 1 << 30
    """Weights in the whole network."""
    tensor_elements: int = 1 << 30
    """Values in the input, or in one layer's output, for one image."""
