"""A small convolutional encoder for uint8 images."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

FEATURES = 64
_MIN_SIDE = 8  # Anything smaller is read as plain numbers.
_LARGE_SIDE = 48


def layout(spec: Any) -> tuple[int, int] | None:
    """The axes of height and width if the leaf is an image, or a stack of them."""
    shape = list(spec.shape)
    if spec.dtype != tf.uint8 or not 2 <= len(shape) <= 4:
        return None
    # Channels and stacked frames, before or after, are the shorter dimensions.
    first = max(range(len(shape) - 1), key=lambda axis: min(shape[axis : axis + 2]))
    return (first, first + 1) if min(shape[first : first + 2]) >= _MIN_SIDE else None


class ImageEncoder(tf.Module):
    """Strided convolutions down to 8x8 or less, then `FEATURES` normalised values."""

    def __init__(self, spec: Any, seed: Any) -> None:
        super().__init__(name="image")
        rng, axes = np.random.default_rng(seed), layout(spec)
        assert axes is not None
        self._shape = tuple(spec.shape)
        self._order = (*axes, *(axis for axis in range(spec.shape.rank) if axis not in axes))
        self._brightest = float(np.max(getattr(spec, "maximum", 255))) or 1.0
        sides = [self._shape[axis] for axis in axes]
        channels = spec.shape.num_elements() // math.prod(sides)
        self._input_shape = (*sides, channels)
        self.kernels: list[tf.Variable] = []
        self.biases: list[tf.Variable] = []
        strides: list[int] = []
        while not strides or max(sides) > _MIN_SIDE:
            stride = 4 if not strides and min(sides) >= _LARGE_SIDE else 2
            width = 32 if strides else 16
            self._add_layer(rng, (2 * stride, 2 * stride, channels, width))
            strides.append(stride)
            sides, channels = [-(-side // stride) for side in sides], width
        self._strides = tuple(strides)
        self._add_layer(rng, (math.prod(sides) * channels, FEATURES))

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        """`[rows, FEATURES]`, with all outer dimensions folded into the rows."""
        images = tf.reshape(images, [-1, *self._shape])
        if self._order != tuple(sorted(self._order)):
            images = tf.transpose(images, [0, *(axis + 1 for axis in self._order)])
        values = tf.cast(tf.reshape(images, [-1, *self._input_shape]), tf.float32)
        # Scaling the first kernel saves a pass over every pixel.
        kernels = [self.kernels[0] / self._brightest, *self.kernels[1:]]
        for kernel, bias, stride in zip(kernels, self.biases, self._strides, strict=False):
            values = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(values, kernel, stride, "SAME"), bias))
        rows = tf.matmul(tf.reshape(values, [-1, kernels[-1].shape[0]]), kernels[-1])
        mean, variance = tf.nn.moments(rows + self.biases[-1], [1], keepdims=True)
        return tf.tanh((rows + self.biases[-1] - mean) * tf.math.rsqrt(variance + 1e-5))

    def _add_layer(self, rng: np.random.Generator, shape: tuple[int, ...]) -> None:
        index, limit = len(self.kernels), math.sqrt(6 / math.prod(shape[:-1]))
        kernel = rng.uniform(-limit, limit, shape).astype(np.float32)
        self.kernels.append(tf.Variable(kernel, name=f"image/kernel_{index}"))
        self.biases.append(tf.Variable(tf.zeros(shape[-1]), name=f"image/bias_{index}"))
