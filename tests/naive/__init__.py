"""Each rule of the library, stated slowly and obviously. Nothing here imports fastsom.

Everything is float64, and dense (n, K) and (K, K) arrays are fine.
"""

# ruff: noqa: F403
from tests.naive.distances import *
from tests.naive.grids import *
from tests.naive.leave_one_out import *
from tests.naive.measures import *
from tests.naive.starts import *
from tests.naive.updates import *
