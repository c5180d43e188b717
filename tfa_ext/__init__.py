"""Fast, correct SAC, environments and data pipelines for TF-Agents.

Importing this package does not import TensorFlow; its subpackages do.
"""

from tfa_ext import _keras

_keras.select_keras_2()
