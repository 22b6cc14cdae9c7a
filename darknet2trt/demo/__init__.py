"""The bundled detector of shapes, and the pictures that it was trained on."""

from pathlib import Path

CFG = Path(__file__).with_name("shapes.cfg")
