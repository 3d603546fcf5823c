"""Every script in docs/examples runs, and writes the pictures and pages that it names."""

import re
import runpy
from pathlib import Path

import matplotlib as mpl
import pytest
from matplotlib import pyplot as plt
from matplotlib.image import imread

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("script", sorted(DOCS.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(script, tmp_path, monkeypatch):
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    plt.close("all")
    source = script.read_text("utf-8")
    for name in re.findall(r'"(\w+\.png)"', source):
        assert imread(name).std() > 0.05
        assert (DOCS / "images" / name).exists()
    for name in re.findall(r'"(\w+\.html)"', source):
        assert "Bokeh" in Path(name).read_text("utf-8")
