"""Points `tf.keras` at Keras 2, the only version that TF-Agents' networks run on."""

import importlib
import importlib.metadata
import importlib.util
import os
import sys
from typing import Any


def select_keras_2() -> None:
    """Makes `tf.keras` Keras 2, whether or not TensorFlow has been imported."""
    # With TensorFlow 2.15 `keras` is Keras 2 already, and `tf_keras` would be a second copy.
    if _keras_is_version_2():
        return
    if importlib.util.find_spec("tf_keras") is None:
        raise ImportError(
            "TF-Agents needs Keras 2. Install the tf-keras that matches your TensorFlow: "
            'for 2.17, run `pip install "tf-keras==2.17.*"`'
        )
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    if "tensorflow" in sys.modules:
        _rebind_tensorflow()


def _keras_is_version_2() -> bool:
    return any(d.version.startswith("2.") for d in importlib.metadata.distributions(name="keras"))


def _rebind_tensorflow() -> None:
    """TensorFlow reads the variable while it is imported, so its aliases may be Keras 3's."""
    for name in [name for name in sys.modules if name.startswith("tensorflow.keras.")]:
        del sys.modules[name]
    tf: Any = sys.modules["tensorflow"]
    for owner, api in ((tf, "_v2"), (tf.compat.v2, "_v2"), (tf.compat.v1, "_v1")):
        keras = importlib.import_module(f"tf_keras.api.{api}.keras")
        owner.keras = sys.modules[f"{owner.__name__}.keras"] = keras
        if api == "_v2":
            for alias in ("initializers", "losses", "metrics", "optimizers"):
                setattr(owner, alias, getattr(keras, alias))
