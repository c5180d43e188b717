import ast
import importlib.metadata

import pytest
from support import ROOT, python

LAYERS = {"cli": 0, "analysis": 1, "training": 2, "agents": 3, "environments": 3, "utils": 4}
KERAS_3 = importlib.metadata.version("keras").startswith("3.")

TRAIN_STOCK_NETWORKS = """
import support
from tensorflow.keras.layers import Dense
import tensorflow as tf
assert Dense is tf.keras.layers.Dense and tf.optimizers.Adam is tf.keras.optimizers.Adam
agent = support.stock_style_agent()
agent.train(support.tensors(support.batch(agent)))
"""


def test_imports_run_down_the_layers():
    seen = set()
    for path in (ROOT / "tfa_ext").glob("*/**/*.py"):
        own = path.relative_to(ROOT).parts[1]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for package, other, *_ in (f"{prefix}{a.name}.".split(".") for a in node.names):
                    if package == "tfa_ext" and other in LAYERS and other != own:
                        assert LAYERS[other] > LAYERS[own], f"{path} imports {other}"
                        seen.add((own, other))
    assert ("training", "agents") in seen


@pytest.mark.parametrize(
    "imports",
    [
        "import tfa_ext",
        "import os, tensorflow; os.environ['TF_USE_LEGACY_KERAS'] = '1'; import tfa_ext",
        "import tensorflow.keras.layers, tensorflow as tf; tf.keras.Model; import tfa_ext",
    ],
)
def test_either_import_order_works(imports):
    if "LEGACY" in imports and not KERAS_3:
        pytest.skip("TensorFlow 2.15 needs no variable")
    done = python("-c", imports + TRAIN_STOCK_NETWORKS)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(not KERAS_3, reason="Keras 2 is the default here")
def test_without_keras_2_one_message_says_what_to_do():
    done = python("-c", "import sys; sys.modules['tf_keras'] = None; import tfa_ext.agents")
    assert 'pip install "tf-keras==' in done.stderr.splitlines()[-1]
