"""Packaging. The top-level configs/ installs as weak_disentangle.configs."""

from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="weak-disentangle",
    version="0.1.0",
    description="Weakly supervised disentanglement with guarantees, in JAX",
    long_description=(Path(__file__).parent / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=[
        *find_packages(include=["weak_disentangle", "weak_disentangle.*"]),
        "weak_disentangle.configs",
        "weak_disentangle.configs.studies",
    ],
    package_dir={"weak_disentangle.configs": "configs"},
    package_data={"weak_disentangle": ["py.typed"], "weak_disentangle.report": ["assets/*"]},
    install_requires=[
        "absl-py>=2.1",
        "chex>=0.1.90",
        "etils[epath]>=1.10",
        "filelock>=3.15",
        "flax>=0.12",
        "h5py>=3.11",
        "jax>=0.10,<0.12",
        "jaxlib>=0.10,<0.12",
        "matplotlib>=3.9",
        "ml-collections>=1.0",
        "numpy>=2.0",
        "optax>=0.2.5",
        "orbax-checkpoint>=0.12",
        "pillow>=10.3",
        "platformdirs>=4",
        "psutil>=5.9",
        "rich>=13",
        "scikit-learn>=1.6",
        "scipy>=1.13",
        "tensorboard>=2.18",
        "tensorflow-datasets>=4.9.9",
        "tqdm>=4.66",
    ],
    extras_require={
        "cuda": ["jax[cuda13]"],
        "cuda12": ["jax[cuda12]"],
        "tpu": ["jax[tpu]", "gcsfs"],
        "gcs": ["gcsfs"],
        "benchmark": ["torch>=2.5"],
        "test": ["hypothesis>=6.100", "mypy", "pytest>=8", "pytest-xdist", "ruff"],
    },
    entry_points={"console_scripts": ["weak-disentangle=weak_disentangle.cli.main:run"]},
)
