"""What calibration finds."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Calibration:
    steps: Mapping[str, float]
    """The value of one INT8 unit, at each site that is rounded."""
