"""`save`, `load`, and the mixin that gives an estimator both."""

from typing import Any, ClassVar

from fastsom.storage.archive import Archive, RefusalError, write_archive
from fastsom.storage.atomic import FilePath, replacing
from fastsom.storage.classes import is_registered, register
from fastsom.storage.decode import Decoder
from fastsom.storage.encode import Encoder


class SaveMixin:
    """Gives a scikit-learn estimator `save`, and makes its class known to `load`.

    A file holds the parameters, the attributes that end in an underscore, and those that the class
    or any of its bases names in a tuple `_saved_private`.
    """

    _saved_private: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        register(cls)

    def save(self, path: FilePath) -> None:
        """Write the estimator to one file without pickle, for `fastsom.load` to read.

        A parameter that is a function is left out, and `load` takes it back. Callbacks are not
        saved.

        Parameters
        ----------
        path : str or path-like
            An old file is replaced only once the new one is complete.
        """
        save(self, path)

    def _check_state(self) -> None:
        """Raise ValueError if the fitted attributes disagree. Runs on saving and on loading.

        Kernels do not check bounds, so a class extends this for any other array that they read.
        """


def save(estimator: SaveMixin, path: FilePath) -> None:
    """Write an estimator to one file without pickle, as its method `save` does.

    Parameters
    ----------
    estimator : estimator with `SaveMixin`
        Fitted or not.
    path : str or path-like
        An old file is replaced only once the new one is complete.
    """
    if not is_registered(type(estimator)):
        raise TypeError(
            f"save takes a fastsom estimator and then a path, got {type(estimator).__name__}. "
            "Store other estimators, such as a Pipeline, with joblib."
        )
    encoder = Encoder()
    content = {"estimator": encoder.estimator(estimator), "unsaved": encoder.unsaved}
    with replacing(path) as file:
        write_archive(file, content, encoder.arrays)


def load(path: FilePath, /, **unsaved: Any) -> Any:
    """Read an estimator that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
    **unsaved
        The functions and foreign objects that the file had to leave out, by parameter name.
        One that predictions depend on, such as a `metric`, is required. Without any other, such as
        a `sigma`, the estimator predicts as before and refuses to train.

    Returns
    -------
    estimator
        Of the class that was saved.

    Raises
    ------
    ValueError
        If the file is cut off, damaged, of another format, or from a newer fastsom.
    """
    with open(path, "rb") as file:
        try:
            archive = Archive(file)
            decoder = Decoder(archive, archive.content["unsaved"], unsaved)
            return decoder.estimator(archive.content["estimator"])
        except RefusalError as refusal:
            raise ValueError(f"Cannot load {path}: {refusal}") from None
        except MemoryError:
            raise
        except Exception as error:  # zipfile, json, NumPy and SciPy each fail in their own ways
            raise ValueError(
                f"Cannot load {path}: it is cut off or damaged ({str(error).rstrip('.')}). "
                "Copy or save it again."
            ) from error
