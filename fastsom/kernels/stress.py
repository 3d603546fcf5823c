"""Stress majorization: each point moves to where its distances to fixed anchors say it is."""

import numpy as np

from fastsom.kernels.jit import inner_any_order, kernel


@inner_any_order
def _step(wanted: np.ndarray, anchors: np.ndarray, point: np.ndarray, ratios: np.ndarray) -> tuple:
    """Move `point`. Return its stress before that, and its squared distances' sum, and the move."""
    stress = size = zero = ratios.dtype.type(0)
    for at in range(len(ratios)):
        ratios[at] = 0
    for axis in range(len(point)):
        own, others = point[axis], anchors[axis]
        for at in range(len(ratios)):
            ratios[at] += (own - others[at]) * (own - others[at])
    for at in range(len(ratios)):
        distance = np.sqrt(ratios[at])
        stress += (distance - wanted[at]) * (distance - wanted[at])
        size += ratios[at]
        ratios[at] = wanted[at] / distance if distance > 0 else zero
    move = 0.0
    for axis in range(len(point)):
        own, others, total = point[axis], anchors[axis], zero
        for at in range(len(ratios)):
            total += others[at] + ratios[at] * (own - others[at])
        point[axis] = total / len(ratios)
        move += (point[axis] - own) ** 2
    return stress, size, move


@kernel
def majorize(
    table: np.ndarray,
    anchors: np.ndarray,
    n_steps: int,
    least_move: float,
    ratios: np.ndarray,
    points: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Take up to `n_steps` with each of `points`, whose wanted distances are rows of `table`.

    `anchors` is (n_components, n_anchors), and `ratios` one row of scratch. `sums` gets each
    point's stress and the sum of its squared distances, before its last step.
    """
    for row in range(len(table)):
        for _ in range(n_steps):
            sums[row, 0], sums[row, 1], move = _step(table[row], anchors, points[row], ratios)
            if move <= least_move * least_move:
                break
