"""The cache of compiled kernels never serves stale or damaged code, and never fails a fit."""

import ast
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.cases import ROOT

pytestmark = pytest.mark.slow

# Prints the length of (3, 4) from a kernel that inlines another file, and whether it was compiled.
PROGRAM = """
import fastsom
from fastsom.kernels.unit import measure_lengths
import numpy as np

out = np.empty(1)
measure_lengths(np.array([[3.0, 4.0]]), False, out, 0, 1)
print(fastsom.__file__, out[0] ** 0.5, measure_lengths.stats.cache_misses.total(), sep="\\n")
"""
# Writing past 1 kB fails, as on a full disk.
FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
"""


class Installation:
    """fastsom in an environment of its own, which borrows the dependencies of this one."""

    def __init__(self, folder):
        self.folder, self.project = folder, folder / "project"
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "fastsom", self.project / "fastsom", ignore=skipped)
        for name in "pyproject.toml", "README.md":
            shutil.copy(ROOT / name, self.project)
        venv.create(folder / "env", symlinks=os.name != "nt")
        paths = sysconfig.get_paths("venv", {"base": folder / "env"})
        self.python, self.packages = Path(paths["scripts"], "python"), Path(paths["purelib"])
        (self.packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    def call(self, *arguments):
        unset = "NUMBA_CACHE_DIR", "PYTHONPATH"
        variables = {name: value for name, value in os.environ.items() if name not in unset}
        options = {"cwd": self.folder, "env": variables, "capture_output": True, "text": True}
        result = subprocess.run([self.python, *arguments], **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def install(self):
        offline = "--no-deps", "--no-build-isolation", "--no-index"
        self.call("-m", "pip", "install", "--force-reinstall", *offline, self.project)

    def run(self, prelude=""):
        """Return the program's distance and its number of compilations."""
        origin, distance, n_compiled = self.call("-c", prelude + PROGRAM).splitlines()
        assert Path(origin).is_relative_to(self.packages)
        return float(distance), int(n_compiled)

    def cached(self):
        return sorted(self.packages.rglob("*.nbc"))


@pytest.fixture
def installed(tmp_path):
    installation = Installation(tmp_path)
    installation.install()
    assert installation.run() == (5, 1)
    return installation


def upgrade(installed):
    """Install a version in which only a function that the kernel inlines has changed."""
    inlined = installed.project / "fastsom/kernels/distance.py"
    old = "total += np.float64(x[feature]) * np.float64(x[feature])"
    assert old in inlined.read_text("utf-8")
    inlined.write_text(inlined.read_text("utf-8").replace(old, f"{old} * 4"), "utf-8")
    installed.install()
    assert installed.cached(), "pip leaves the cache behind"


def test_an_upgrade_compiles_again_and_a_damaged_file_does_too(installed):
    assert installed.run() == (5, 0)
    upgrade(installed)
    assert installed.run() == (10, 1)

    [path] = installed.cached()
    sound = path.read_bytes()
    middle = len(sound) // 2
    for damaged in b"", sound[:middle], sound[:middle] + b"\xff" * 64 + sound[middle + 64 :]:
        path.write_bytes(damaged)
        assert installed.run() == (10, 1)
    assert installed.run() == (10, 0)

    path.unlink()
    path.mkdir()  # which even a superuser can neither read nor replace
    assert installed.run() == (10, 1)


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_an_upgrade_on_a_full_disk(installed):
    upgrade(installed)
    before = sorted(installed.cached()[0].parent.iterdir())
    assert installed.run(FULL_DISK) == (10, 1)
    assert sorted(installed.cached()[0].parent.iterdir()) == before
    assert installed.run() == (10, 1)


def test_kernels_inline_nothing_from_outside_the_folder_that_keys_the_cache():
    for path in (ROOT / "fastsom/kernels").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("fastsom"):
                assert node.module.startswith("fastsom.kernels."), path
