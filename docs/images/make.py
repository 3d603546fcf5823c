"""Redraw the pictures in this folder: run each example, and cut large PNGs to 256 colours."""

import contextlib
import runpy
import tempfile
from pathlib import Path

from PIL import Image

HERE = Path(__file__).resolve().parent

with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    for example in sorted(HERE.parent.glob("examples/*.py")):
        runpy.run_path(str(example), run_name="__main__")
    for picture in Path().glob("*.png"):
        with Image.open(picture) as image:
            small = image.convert("RGB")
        if picture.stat().st_size > 130_000:
            small = small.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
        small.save(HERE / picture.name, optimize=True)
