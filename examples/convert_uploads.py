"""Converts a model that someone else supplied: from bytes, within limits, with a timeout.

python convert_uploads.py their.cfg their.weights out.engine
"""

import sys
from pathlib import Path

import darknet2trt as d2t

LIMITS = d2t.Limits(layers=500, parameters=100_000_000, tensor_elements=50_000_000)


def convert_upload(cfg: bytes, weights: bytes, out: Path) -> str:
    """Returns a message that is fit to show to whoever sent the files."""
    try:
        model = d2t.load(cfg, weights, limits=LIMITS)  # Bytes: no other file is opened.
        result = d2t.convert(model, out, timeout=600)
    except d2t.ModelError as error:
        return f"refused: {error}"
    except d2t.Cancelled:
        return "refused: it took too long"
    return "\n".join([f"converted for {model.classes} classes", *result.warnings])


cfg_path, weights_path, out_path = map(Path, sys.argv[1:])
print(convert_upload(cfg_path.read_bytes(), weights_path.read_bytes(), out_path))
