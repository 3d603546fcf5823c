"""Time fastsom beside its peers, and rewrite those sections of docs/benchmarks.md."""

import argparse
import os
import pkgutil
from importlib import import_module
from importlib.metadata import distributions

from bench import page, sections
from bench.harness import SECTIONS
from bench.workloads import TOY_VARIABLE, is_toy

_FIRST_MODULES = "fits", "default_fit", "lookups", "inputs", "online", "resources"  # on the page


def main() -> None:
    """Run the sections that the command line names."""
    found = [module.name for module in pkgutil.iter_modules(sections.__path__)]
    for module in (*_FIRST_MODULES, *found):
        import_module(f"{sections.__name__}.{module}")
    suites = import_module(f"{sections.__name__}.suites")
    parser = argparse.ArgumentParser(prog="python -m bench.compare", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--toy", action="store_true", help="use small made data, write nothing")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}. Choose from {', '.join(SECTIONS)}.")
    if arguments.toy:
        os.environ[TOY_VARIABLE] = "1"

    for name in arguments.names or SECTIONS:
        if missing := [peer for peer in SECTIONS[name].peers if not any(distributions(name=peer))]:
            if not is_toy():
                parser.error(f'{name} needs {", ".join(missing)}. Run `pip install ".[peers]"`.')
            print(f"Skipped {name}, which needs {', '.join(missing)}.")
            continue
        if SECTIONS[name].measure.__module__ == suites.__name__ and not suites.are_at_hand():
            print(f"Skipped {name}, which needs labelled data in ${suites.VARIABLE}.")
            continue
        text = page.render(name, rows := list(SECTIONS[name].measure()))
        if is_toy():
            print(f"Ran {name} at toy size, where the figures mean nothing.", flush=True)
        else:
            print(text, end="\n\n", flush=True)
            page.update(name, text)
            page.update_readme(name, rows)


if __name__ == "__main__":
    main()
