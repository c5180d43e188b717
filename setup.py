"""Package metadata."""

from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="tfa-ext",
    version="0.1.0",
    description="Fast, correct SAC, environments and data pipelines for TF-Agents",
    long_description=(Path(__file__).parent / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["tfa_ext*"]),
    package_data={"tfa_ext": ["py.typed"]},
    entry_points={"console_scripts": ["tfa-ext = tfa_ext.cli:main"]},
    install_requires=[
        "absl-py",
        "filelock",
        "google-crc32c",
        "gymnasium>=1.0",
        "numpy>=1.23,<2.6",  # TensorFlow does not import on 2.6.
        "pillow",
        "scipy",
        # TF-Agents imports distutils, which setuptools supplies from Python 3.12.
        "setuptools; python_version >= '3.12'",
        # TensorBoard 2.15 imports pkg_resources, which setuptools 81 retires.
        "setuptools<81; python_version < '3.12'",
        "tensorboard",
        "tensorflow>=2.15",
        "tensorflow-probability",
        "tf-agents==0.19.*",
        "tf-keras",
        "tqdm",
    ],
    extras_require={
        "analysis": ["matplotlib>=3.7", "scikit-learn"],
        "distributed": ["distributed"],
        "mujoco": ["gymnasium[mujoco]"],
        "test": [
            "ai-edge-litert",
            "distributed",
            "hypothesis",
            "matplotlib>=3.7",
            "pandas",
            "pytest",
            "pytest-xdist",
            "scikit-learn",
        ],
    },
    classifiers=[
        "Programming Language :: Python :: 3",
        "Topic :: Scientific/Engineering :: Artificial Intelligence",
        "Typing :: Typed",
    ],
)
