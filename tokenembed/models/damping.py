"""Shorter steps for the rows that one step uses many times."""

from typing import NamedTuple

import numpy as np


class Damping(NamedTuple):
    """Under SGD at some rate, row i steps by gain[i] * rate / (1 + rate * mass[i]).

    A step sums many updates of a frequent row, which would overshoot. `mass` is the curvature that
    a row is expected to meet in one step, so the damped step approaches Newton's.
    """

    gain: np.ndarray
    mass: np.ndarray
