"""What stands in for a parameter that a file cannot hold."""

from dataclasses import dataclass
from typing import Any, NoReturn


@dataclass(frozen=True, repr=False)
class Unsaved:
    """A function or foreign object that was left out of a file. Using it is an error.

    Attributes
    ----------
    name : str
        The keyword of `load` that gives it back.
    description : str
        The function's name, or the object's class.
    """

    name: str
    description: str

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refuse to train with anything but the original."""
        raise ValueError(
            f"{self.name} was {self.description}, which a file cannot hold. Give it back with "
            f"load(path, {self.name}=...), or choose a new value with set_params."
        )

    def __repr__(self) -> str:
        return f"<{self.description}, not saved: use load(path, {self.name}=...)>"
