"""Tables stored in fewer bits. Each row has a scale, so that short and long ones fare alike."""

import numpy as np

KEY = "dtype"  # In the model's info.
DTYPES = ("float32", "float16", "int8")
_SCALES = "{}_scales"
_LARGEST = {"float16": 1024, "int8": 127}


def packed(name: str, table: np.ndarray, dtype: str) -> dict[str, np.ndarray]:
    """The arrays to store. A table that this would change, as after an edit, stays float32."""
    if dtype not in _LARGEST:
        return {name: table}
    small, scales = _quantized(table, dtype)
    is_whole = np.allclose(small * scales, table, rtol=1e-6, atol=0)
    return {name: small, _SCALES.format(name): scales} if is_whole else {name: table}


def unpacked(name: str, arrays: dict[str, np.ndarray]) -> np.ndarray:
    """Takes a table out of the stored arrays."""
    table, scales = arrays.pop(name), arrays.pop(_SCALES.format(name), None)
    return table if scales is None else table * scales


def rounded(table: np.ndarray, dtype: str) -> np.ndarray:
    """The float32 table that storing gives back."""
    return np.multiply(*_quantized(table, dtype)) if dtype in _LARGEST else table.copy()


def _quantized(table: np.ndarray, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    scales = abs(table).max(1, keepdims=True, initial=0) / np.float32(_LARGEST[dtype])
    scaled = table / np.where(scales > 0, scales, 1)
    return (scaled.round() if dtype == "int8" else scaled).astype(dtype), scales
