"""The text of docs/benchmarks.md."""

import datetime
import inspect
import platform
import re
from importlib.metadata import version
from pathlib import Path

import joblib
from llvmlite import binding

import fastsom
from bench.blas import kernels_in_use
from bench.harness import SECTIONS, Row
from bench.workloads import WORKLOADS
from fastsom.parallel import Workers

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
README = PAGE.parents[1] / "README.md"
_HEADLINES = {  # the columns of a section that the README repeats, and its titles for them
    "kmeans": {
        "data, map": "data, map",
        "fastsom": "10 epochs",
        "peer": "fastest k-means",
        "ratio": "times as fast",
        "sharp ratio": "near its error",
    },
    "libraries": {
        "data, map": "data, map",
        "fastsom": "fastsom",
        "library": "SOM library",
        "ratio": "times as fast",
    },
}
_INTRODUCTION = """\
# Benchmarks

`bench.compare` writes this page. It rewrites only the sections that it runs, so each section names
its own command, hardware and versions.

```sh
apt-get install dataset-fashion-mnist dict-gcide wordnet-base
pip install -e ".[dev,peers]"
python -m bench.compare [SECTION ...]                # beside the peers; all sections by default
asv run --config bench/asv.conf.json --python=same   # each public call: time, memory, quality
```

`python -m bench.compare --toy` and `python -m bench.smoke` (the asv suite) run each benchmark once
on small made data, and write nothing. A new section is a function marked `@section` in any module
of `bench/sections/`.

## Method

- Contestants take turns in one run, on all cores, each after the last one's threads have gone
  quiet. After a warm-up, a time is the best of four unless a section says otherwise. No round
  begins after twelve seconds, so all contestants of a slow race get the same, smaller number.
- Every OpenBLAS is set to the CPU's best kernel, and each section records those that were loaded.
  That is what steadies faiss: its OpenBLAS takes a recent CPU for one with SSE3 alone, and is then
  3 to 5 times slower. Up to 32 features faiss uses a kernel of its own instead, which is 3 times as
  fast with AVX-512 as without. So our lead over it is smallest on such CPUs.
- Against another SOM, a ratio counts as met only if neither of fastsom's errors is the higher.
- The *standard fit* is the whole of `fit`, with its checks, start and `labels_`: float32, cmeans,
  10 epochs, gaussian, σ from a quarter of the side to 1.
- *Errors* are the quantization error / the topographic error; lower is better for both. They come
  from each library's codebook through scikit-learn's neighbour search, on at most 20,000 evenly
  spaced training rows.

The workloads are built on first use and kept in `~/.cache/fastsom-bench`. GCIDE is the GNU
Collaborative International Dictionary of English.
"""


def render(name: str, rows: list[Row]) -> str:
    """Return one section as Markdown."""
    title, peers, measure = SECTIONS[name]
    setting = f"`python -m bench.compare {name}`, {datetime.date.today()}. {_setting(peers)}"
    return "\n\n".join([f"## {title}", inspect.getdoc(measure), _table(rows), setting])


def update(name: str, text: str) -> None:
    """Put one section into the page, and keep the others."""
    parts = re.split(r"<!-- section (\w+) -->", PAGE.read_text("utf-8") if PAGE.exists() else "")
    texts = dict(zip(parts[1::2], parts[2::2], strict=True)) | {name: text}
    data = [{"workload": key, "data": value.build.__doc__} for key, value in WORKLOADS.items()]
    sections = [f"<!-- section {key} -->\n{texts[key].strip()}" for key in SECTIONS if key in texts]
    PAGE.parent.mkdir(exist_ok=True)
    PAGE.write_text("\n\n".join([_INTRODUCTION.strip(), _table(data), *sections]) + "\n", "utf-8")


def update_readme(name: str, rows: list[Row]) -> None:
    """Rewrite the README's table of a section, if it has one."""
    if titles := _HEADLINES.get(name):
        table = _table([{title: row[key] for key, title in titles.items()} for row in rows])
        before, _, after = README.read_text("utf-8").split(mark := f"<!-- {name} -->")
        README.write_text(f"{before}{mark}\n{table}\n{mark}{after}", "utf-8")


def _table(rows: list[Row]) -> str:
    columns = list(rows[0])
    lines = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def _setting(peers: tuple[str, ...]) -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = f"{model[1] if model else platform.machine()} ({binding.get_host_cpu_name()})"
    libraries = ("numba", "numpy", "scipy", "scikit-learn", *peers)
    return (
        f"{cpu}, {joblib.cpu_count()} cores, {Workers().count} threads, {platform.system()}.\n"
        f"Python {platform.python_version()}, fastsom {fastsom.__version__}, "
        f"{', '.join(f'{library} {version(library)}' for library in libraries)}.\n"
        f"BLAS: {kernels_in_use()}."
    )
