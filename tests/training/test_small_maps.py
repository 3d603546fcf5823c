"""Maps of a few nodes, and several starts."""

import numpy as np
import pandas as pd
import pytest
from minisom import MiniSom
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from fastsom import SOM, metrics
from tests.cases import ALGORITHMS, Watcher, assert_close, needs_callbacks, normal

FIELDS = gaussian_filter(normal(1500, 9, 9), (0, 3, 3)).reshape(1500, -1)
UNEVEN, GROUPS = make_blobs([500, 50, 50], centers=[(0, 0), (10, 0), (5, 8.66)], random_state=0)


@pytest.mark.parametrize("shape", [(2, 2), (3, 4), (5, 7)], ids=str)
@pytest.mark.slow
def test_patterns_keep_their_strength_and_have_settled(shape):
    som = SOM(shape).fit(FIELDS)
    means = pd.DataFrame(FIELDS).groupby(som.labels_).transform("mean")
    assert np.linalg.norm(som.codebook_[som.labels_]) > 0.95 * np.linalg.norm(means)
    later = SOM(shape, init=som.codebook_, sigma=som.history_["sigma"][-1], n_epochs=300, tol=0)
    assert np.mean(later.fit(FIELDS).labels_ != som.labels_) < 0.01


def test_both_errors_are_below_minisoms():
    peer = MiniSom(3, 4, FIELDS.shape[1], random_seed=0)
    peer.train(FIELDS, 5 * len(FIELDS), random_order=True)
    ours, theirs = SOM((3, 4)).fit(FIELDS), SOM.from_codebook(peer.get_weights(), (3, 4))
    assert ours.quantization_error(FIELDS) < theirs.quantization_error(FIELDS)
    assert ours.topographic_error(FIELDS) < theirs.topographic_error(FIELDS)


def test_a_large_map_keeps_its_schedule():
    given = SOM((9, 9), sigma=(4.5, 0.6), n_epochs=30).fit(FIELDS)
    assert_array_equal(SOM((9, 9)).fit(FIELDS).codebook_, given.codebook_)


def test_further_starts_give_three_uneven_groups_a_node_each():
    assert adjusted_rand_score(GROUPS, SOM((1, 3), n_init=1).fit_predict(UNEVEN)) < 0.5
    first, second = (SOM((1, 3)).fit(UNEVEN) for _ in range(2))
    assert adjusted_rand_score(GROUPS, first.labels_) == 1
    assert_array_equal(first.codebook_, second.codebook_)


def test_starts_heed_weights_as_repeats_in_any_order():
    weights = np.arange(600) % 3
    repeated = np.random.default_rng(0).permutation(np.repeat(UNEVEN, weights, axis=0))
    weighted = SOM((1, 3)).fit(UNEVEN, sample_weight=weights)
    assert_close(weighted.codebook_, SOM((1, 3)).fit(repeated).codebook_)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_more_starts_lower_the_distortion(algorithm):
    params = {"algorithm": algorithm, "sigma": 0.4, "n_epochs": 3, "random_state": 1}
    maps = [
        SOM((3, 3), init=9 * np.eye(9, 81), n_init=it, **params).fit(FIELDS) for it in (1, 4, 12)
    ]
    one, few, many = (metrics.distortion(it, FIELDS, 0.4) for it in maps)
    assert one > many and one >= few >= many * (1 - 1e-4)


@needs_callbacks
def test_callbacks_and_checkpoints_see_only_the_best_start(tmp_path):
    watcher, som = Watcher(), SOM((1, 3), sigma=(0.5, 0.3), n_init=7)
    expected = clone(som).fit(UNEVEN)
    clone(som).set_callbacks(Watcher(lambda it: it == 4)).fit(UNEVEN, checkpoint=tmp_path / "at")
    resumed = som.set_callbacks(watcher).fit(UNEVEN, checkpoint=tmp_path / "at")
    assert len(watcher.snapshots) == expected.n_epochs_ - 4
    assert_array_equal(resumed.codebook_, expected.codebook_)
