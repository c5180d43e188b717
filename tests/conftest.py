import hypothesis

import tfa_ext  # noqa: F401  Selects Keras 2, so it comes before any test imports TF-Agents.

# isort: split
import tensorflow as tf

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")

# For the tests of tf.distribute. Devices are fixed once TensorFlow has run an op.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
tf.config.threading.set_intra_op_parallelism_threads(1)
