"""Write reference.md from the docstrings of all public names."""

import inspect
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

MODULES = ("fastsom", "fastsom.plot", "fastsom.metrics", "fastsom.embed", "fastsom.io")
PAGE = Path(__file__).with_name("reference.md")


def _entry(level: str, name: str, member: Any) -> Iterator[str]:
    yield f"{level} `{name}`"
    text = inspect.getdoc(member)
    if not text:
        raise ValueError(f"{name} has no docstring.")
    if callable(member):
        parameters = inspect.signature(member).parameters.values()
        plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
        text = f"{name.rpartition('.')[2]}{inspect.Signature(plain)}\n\n{text}"
    yield f"```text\n{text}\n```"


def _sections() -> Iterator[str]:
    yield "# Reference\n\n`python docs/make_reference.py` writes this page from the docstrings."
    yield "A method that several estimators share stands under the first of them."
    seen = set()
    for module in map(import_module, MODULES):
        yield f"## `{module.__name__}`"
        for name in sorted(module.__all__, key=lambda name: name != "SOM"):
            public = getattr(module, name)
            if public in seen:
                continue
            seen.add(public)
            yield from _entry("###", name, public)
            for attribute in dir(public) if inspect.isclass(public) else ():
                owner = next(base for base in public.__mro__ if attribute in vars(base))
                is_ours = owner.__module__.startswith("fastsom") and not attribute.startswith(
                    ("_", "set_")
                )
                member = getattr(public, attribute, None)
                if is_ours and member is not None and (owner, attribute) not in seen:
                    seen.add((owner, attribute))
                    yield from _entry("####", f"{name}.{attribute}", member)


def render() -> str:
    """Return the page."""
    return "\n\n".join(_sections()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
