"""The check for the libraries of the `plot` extra."""

from importlib.util import find_spec


def require(library: str) -> None:
    """Say how to install `library` if it is missing."""
    if find_spec(library) is None:
        remedy = f"Run `pip install {library}`, or install fastsom with its `plot` extra."
        raise ModuleNotFoundError(f"fastsom.plot needs {library}. {remedy}", name=library)
