"""How a field's values are held."""

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float32]  # Single precision is far finer than any model, and halves a large mesh.
DRY = -np.inf  # It passes no threshold, and is the lowest in any order. A value that is missing is NaN.
