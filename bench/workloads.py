"""The data that the benchmarks run on.

The real sets need ``apt-get install dataset-fashion-mnist dict-gcide wordnet-base`` and the extra
``peers``. Each is built once and kept in `CACHE`. With ``FASTSOM_BENCH_TOY=1``, small made data
stands in for each.
"""

import gzip
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from sklearn.datasets import load_digits, load_sample_image, make_blobs
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

Matrix = np.ndarray | sparse.csr_matrix

TOY_VARIABLE = "FASTSOM_BENCH_TOY"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "fastsom-bench")
_IMAGES = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")
_DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")
_NOUNS = Path("/usr/share/wordnet/data.noun")
_SENTENCE_MODEL = "Xenova/all-MiniLM-L6-v2"
_TERMS = {"stop_words": "english", "token_pattern": r"\b[a-z]{3,}\b"}
_TOY_ROWS = 600


def is_toy() -> bool:
    """Return whether this run only checks that the benchmarks work."""
    return os.environ.get(TOY_VARIABLE) == "1"


def scaled(size: int, toy: int) -> int:
    """Return `size`, or at most `toy` in a toy run."""
    return min(size, toy) if is_toy() else size


def load(name: str) -> Matrix:
    """Return the float32 data set `name`, a key of `WORKLOADS`."""
    build, build_toy = WORKLOADS[name]
    if is_toy():
        return build_toy()
    path = CACHE / f"{name}.joblib"
    if not path.exists():
        data = build().astype(np.float32)
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        joblib.dump(data if sparse.issparse(data) else np.ascontiguousarray(data), draft)
        draft.replace(path)
    return joblib.load(path)


def random_sparse(n_rows: int, width: int, per_row: int) -> sparse.csr_matrix:
    """Return unit rows with about `per_row` non-zeros each, in random columns."""
    rng = np.random.default_rng(0)
    X = sparse.random(n_rows, width, per_row / width, "csr", np.float32, random_state=rng)
    return normalize(X)


def _unzip(path: Path, package: str) -> bytes:
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing. Run `apt-get install {package}`.")
    with gzip.open(path) as file:
        return file.read()


def _entries() -> list[str]:
    """Return the dictionary's entries, longest first, without their bracketed source notes."""
    text = re.sub(r"\[[^\]]*\]", " ", _unzip(_DICTIONARY, "dict-gcide").decode("latin-1"))
    return sorted(re.split(r"\n\n(?=\S)", text), key=lambda entry: -len(entry))


def _leading_components(X: np.ndarray, count: int) -> np.ndarray:
    return PCA(count, svd_solver="covariance_eigh").fit_transform(X)


def pixels3() -> np.ndarray:
    """273,280 × 3: the colours of scikit-learn's sample photograph, china.jpg."""
    return load_sample_image("china.jpg").reshape(-1, 3).astype(np.float32) / 255


def fashion784() -> np.ndarray:
    """60,000 × 784: the training images of Fashion-MNIST (Zalando Research), from 0 to 1."""
    pixels = np.frombuffer(_unzip(_IMAGES, "dataset-fashion-mnist")[16:], np.uint8)
    return pixels.reshape(-1, 28 * 28).astype(np.float32) / 255


def fashion50() -> np.ndarray:
    """60,000 × 50: Fashion-MNIST on its leading principal components."""
    return _leading_components(fashion784(), 50)


def crops32() -> np.ndarray:
    """500,000 × 32: random 14 × 14 crops of Fashion-MNIST on their leading principal components."""
    images, rng, span = fashion784().reshape(-1, 28, 28), np.random.default_rng(0), np.arange(14)
    which, top, left = (rng.integers(0, stop, (500_000, 1, 1)) for stop in (len(images), 15, 15))
    crops = images[which, top + span[:, None], left + span]
    return _leading_components(crops.reshape(len(crops), -1), 32)


def words50() -> np.ndarray:
    """100,000 × 50: word vectors (PPMI and SVD) from GCIDE, with evenly spread variance."""
    n_words, n_contexts, reach = 100_000, 10_000, 4
    numbers: dict[str, int] = {}
    words = re.findall(r"[a-z]{2,}", " ".join(_entries()).lower())
    text = np.array([numbers.setdefault(word, len(numbers)) for word in words])
    text = np.argsort(np.argsort(-np.bincount(text), kind="stable"))[text]  # 0 is the commonest
    text = text[text < n_words]

    ones, shape = np.ones(len(text), np.float32), (n_words, n_words)
    pairs = sum(
        sparse.csr_array((ones[gap:], (text[:-gap], text[gap:])), shape)
        for gap in range(1, reach + 1)
    )
    counts = (pairs + pairs.T)[:, :n_contexts].tocoo()
    contexts = counts.sum(axis=0) ** 0.75  # tempers the pull of rare contexts
    expected = counts.sum(axis=1)[counts.row] * contexts[counts.col] / contexts.sum()
    counts.data = np.maximum(np.log(counts.data / expected), 0)
    vectors, strengths, _ = randomized_svd(counts.tocsr(), 50, n_iter=4, random_state=0)
    return normalize(vectors * np.sqrt(strengths))


def minilm384() -> np.ndarray:
    """67,000 × 384: all-MiniLM-L6-v2's unit vectors of WordNet's definitions of nouns."""
    import huggingface_hub
    import onnxruntime
    import tokenizers

    if not _NOUNS.exists():
        raise FileNotFoundError(f"{_NOUNS} is missing. Run `apt-get install wordnet-base`.")
    definitions = re.findall(r'^\d.*?\| (.*?)(?:; ".*)?\s*$', _NOUNS.read_text("latin-1"), re.M)
    fetch = partial(huggingface_hub.hf_hub_download, _SENTENCE_MODEL)
    network = onnxruntime.InferenceSession(fetch("onnx/model.onnx"))
    splitter = tokenizers.Tokenizer.from_file(fetch("tokenizer.json"))
    splitter.no_padding()
    chosen = np.random.default_rng(0).permutation(len(definitions))[:67_000]
    tokens = [splitter.encode(definitions[at]).ids[:64] for at in chosen]
    lengths, out = np.array(list(map(len, tokens))), np.empty((len(tokens), 384), np.float32)
    for length in np.unique(lengths):  # texts of one length need no padding
        alike = np.flatnonzero(lengths == length)
        for rows in np.split(alike, range(128, len(alike), 128)):
            ids = np.array([tokens[row] for row in rows])
            extras = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            out[rows] = network.run(None, {"input_ids": ids} | extras)[0].mean(axis=1)
    return normalize(out)


def _joined_sentences(count: int) -> np.ndarray:
    X, rng = load("minilm384"), np.random.default_rng(0)
    return normalize(np.hstack([rng.permutation(X)[:40_000] for _ in range(count)]))


def minilm768() -> np.ndarray:
    """40,000 × 768: two random rows of minilm384 side by side, and so twice the dimensions."""
    return _joined_sentences(2)


def minilm1536() -> np.ndarray:
    """40,000 × 1,536: four of them."""
    return _joined_sentences(4)


def termdoc() -> sparse.csr_matrix:
    """9,774 × 30,091, sparse: unit rows of word counts in GCIDE's longest entries."""
    counts = CountVectorizer(max_features=9_774, **_TERMS).fit_transform(_entries()[:30_091])
    return normalize(sparse.csr_matrix(counts.T, dtype=np.float32))


def shortdocs() -> sparse.csr_matrix:
    """50,000 × 10,000, sparse: unit TF-IDF rows of short GCIDE entries."""
    X = TfidfVectorizer(max_features=10_000, **_TERMS).fit_transform(_entries()[30_091:])
    return sparse.csr_matrix(X[np.diff(X.indptr) > 0][:50_000])


def patches48() -> np.ndarray:
    """200,000 × 48: random 4 × 4 patches of scikit-learn's sample photograph, flower.jpg."""
    windows = sliding_window_view(load_sample_image("flower.jpg"), (4, 4, 3)).reshape(-1, 48)
    return np.random.default_rng(0).choice(windows, 200_000, replace=False) / 255


def trigrams() -> sparse.csr_matrix:
    """50,000 × 4,000, sparse: unit TF-IDF rows of letter triples in GCIDE's shortest entries."""
    entries = [entry for entry in _entries() if len(entry) > 60][-50_000:]
    counter = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), max_features=4_000)
    return sparse.csr_matrix(counter.fit_transform(np.random.default_rng(0).permutation(entries)))


def digits() -> np.ndarray:
    """1,797 × 64: scikit-learn's handwritten digits."""
    return load_digits().data.astype(np.float32)


def clusters2() -> np.ndarray:
    """103 × 2: five made clusters in the unit square."""
    centres = [(0.2, 0.2), (0.8, 0.25), (0.5, 0.5), (0.25, 0.8), (0.8, 0.8)]
    return make_blobs(103, centers=centres, cluster_std=0.05, random_state=0)[0].astype(np.float32)


def _toy_dense(width: int, decay: float = 0.9) -> np.ndarray:
    X = make_blobs(_TOY_ROWS, width, centers=10, center_box=(-2, 2), random_state=0)[0]
    return (X * decay ** np.arange(width)).astype(np.float32)


class Workload(NamedTuple):
    build: Callable[[], Matrix]
    build_toy: Callable[[], Matrix]


WORKLOADS = {
    "pixels3": Workload(pixels3, partial(_toy_dense, 3)),
    "crops32": Workload(crops32, partial(_toy_dense, 32)),
    "fashion50": Workload(fashion50, partial(_toy_dense, 50)),
    "fashion784": Workload(fashion784, partial(_toy_dense, 784, decay=0.99)),
    "words50": Workload(words50, partial(_toy_dense, 50, decay=1)),
    "minilm384": Workload(minilm384, partial(_toy_dense, 384, decay=0.995)),
    "minilm768": Workload(minilm768, partial(_toy_dense, 768, decay=0.995)),
    "minilm1536": Workload(minilm1536, partial(_toy_dense, 1536, decay=0.995)),
    "termdoc": Workload(termdoc, partial(random_sparse, _TOY_ROWS, 1500, 40)),
    "shortdocs": Workload(shortdocs, partial(random_sparse, _TOY_ROWS, 1000, 12)),
    "patches48": Workload(patches48, partial(_toy_dense, 48)),
    "trigrams": Workload(trigrams, partial(random_sparse, _TOY_ROWS, 400, 12)),
    "digits": Workload(digits, digits),
    "clusters2": Workload(clusters2, clusters2),
}
