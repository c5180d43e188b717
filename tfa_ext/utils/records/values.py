"""Checks the values of one leaf against its spec."""

from typing import Any

import numpy as np
import tensorflow as tf

# The kinds of Python number that each kind of dtype takes without changing their meaning.
_ACCEPTED = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "V": "biuf", "c": "biufc"}


class Leaf:
    """A leaf's path, dtype and shape. Only the first dimension may be unknown."""

    def __init__(self, path: str, spec: Any) -> None:
        self.path, self.place = path, path or "value"
        self.dtype = tf.as_dtype(spec.dtype)
        if (
            not (self.dtype.is_numeric or self.dtype in (tf.bool, tf.string))
            or self.dtype.is_quantized
        ):
            raise ValueError(f"{self.place}: cannot store the dtype {self.dtype.name}")
        self.numpy_dtype = np.dtype(self.dtype.as_numpy_dtype)
        if isinstance(spec.shape, tf.TensorShape) and spec.shape.rank is None:
            raise ValueError(f"{self.place}: expected a shape of known rank")
        self.shape = tuple(None if n is None or n < 0 else int(n) for n in spec.shape)
        self.varies = self.shape[:1] == (None,)
        self.inner_shape: Any = self.shape[self.varies :]
        if None in self.inner_shape or (self.varies and 0 in self.inner_shape):
            raise ValueError(
                f"{self.place}: only the first dimension may vary, and only if the others hold "
                f"values; got {self.shape}"
            )
        self.inner_size = tf.TensorShape(self.inner_shape).num_elements()

    def one(self, value: Any) -> Any:
        """The value as an array of the leaf's dtype and shape."""
        try:
            if value.dtype is self.numpy_dtype and value.shape == self.shape:
                return value
        except AttributeError:
            pass
        return self._checked(value, ())

    def many(self, values: Any) -> Any:
        """`[rows, ...]` values as an array, or as a list of arrays where their lengths vary."""
        if self.varies and (
            isinstance(values, (list, tuple, tf.RaggedTensor)) or _is_jagged(values)
        ):
            return [self.one(row) for row in values]
        usual = type(values) is np.ndarray and values.dtype is self.numpy_dtype
        if usual and values.ndim and values.shape[1:] == self.shape:
            return values
        return self._checked(values, (None,))

    def _checked(self, value: Any, outer: tuple[None, ...]) -> np.ndarray:
        shape = outer + self.shape
        if isinstance(value, tf.RaggedTensor):
            value = value.to_tensor() if value.shape.is_fully_defined() else value.numpy()
        if hasattr(value, "dtype"):
            array = np.asarray(value)
            if array.dtype.kind in "SU" and self.dtype == tf.string:
                array = array.astype(object)
            elif not array.dtype.isnative:
                array = array.astype(array.dtype.newbyteorder("="))
        else:
            array = self._from_python(value, shape)
        fits = len(shape) == array.ndim and all(
            wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
        )
        if array.dtype != self.numpy_dtype or not fits:
            raise self._error(shape, f"{array.dtype.name} {array.shape}")
        return array

    def _from_python(self, value: Any, shape: tuple[int | None, ...]) -> np.ndarray:
        try:
            if self.dtype == tf.string:
                array = np.array(value, object)
            else:
                found = np.asarray(value)
                if found.size and found.dtype.kind not in _ACCEPTED[self.numpy_dtype.kind]:
                    raise ValueError(f"they are {found.dtype.name}")
                with np.errstate(over="raise"):
                    array = found.astype(self.numpy_dtype)
                if self.dtype.is_integer and array.tolist() != found.tolist():
                    raise ValueError("out of range")
        except (ValueError, FloatingPointError) as error:
            raise self._error(shape, f"Python values that do not fit ({error})") from None
        if self.varies and array.shape == (0,):
            return array.reshape(0, *self.inner_shape)
        return array

    def _error(self, shape: tuple[int | None, ...], found: str) -> ValueError:
        return ValueError(f"{self.place}: expected {self.dtype.name} {shape}, got {found}")


def _is_jagged(values: Any) -> bool:
    """What `RaggedTensor.numpy()` gives: an array of arrays."""
    return isinstance(values, np.ndarray) and values.dtype == object and values.ndim == 1
