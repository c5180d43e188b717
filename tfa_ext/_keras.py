"""Points `tf.keras` at Keras 2, the only version that TF-Agents' networks run on."""

import importlib
import importlib.metadata
import importlib.util
import os
import sys


def select_keras_2() -> None:
    """Makes `tf.keras` Keras 2, whether or not TensorFlow has been imported."""
    # With TensorFlow 2.15 `keras` is Keras 2 already, and `tf_keras` would be a second copy.
    if _keras_is_version_2() or importlib.util.find_spec("tf_keras") is None:
        return
    already_selected = os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True")
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    if "tensorflow" in sys.modules and not already_selected:
        _rebind_tensorflow()


def require_keras_2() -> None:
    """Raises ImportError, with the remedy, unless TF-Agents was built on Keras 2."""
    from tf_agents.networks import network

    layer_module = network.Network.__base__.__module__
    if layer_module.startswith("tf_keras") or _keras_is_version_2():
        return
    if importlib.util.find_spec("tf_keras") is None:
        series = ".".join(sys.modules["tensorflow"].__version__.split(".")[:2])
        raise ImportError(f'TF-Agents needs Keras 2: run `pip install "tf-keras=={series}.*"`')
    raise ImportError(
        "TF-Agents needs Keras 2 but was imported with Keras 3: "
        "put `import tfa_ext` above the first import of `tf_agents`"
    )


def _keras_is_version_2() -> bool:
    return any(d.version.startswith("2.") for d in importlib.metadata.distributions(name="keras"))


def _rebind_tensorflow() -> None:
    """TensorFlow reads the variable while it is imported, so by now its aliases are Keras 3's."""
    for name in [name for name in sys.modules if name.startswith("tensorflow.keras.")]:
        del sys.modules[name]
    tf = sys.modules["tensorflow"]
    for owner, api in ((tf, "_v2"), (tf.compat.v2, "_v2"), (tf.compat.v1, "_v1")):
        keras = importlib.import_module(f"tf_keras.api.{api}.keras")
        owner.keras = sys.modules[f"{owner.__name__}.keras"] = keras
        if api == "_v2":
            for alias in ("initializers", "losses", "metrics", "optimizers"):
                setattr(owner, alias, getattr(keras, alias))
