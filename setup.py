"""Builds fedsim, with a patched TensorFlow Federated bundled beside it.

TFF 0.87 pins the libraries of 2023, some of which are no longer served. So its requirements are
declared here in today's versions, and `bundling/bundle.py` puts TFF itself into the wheel.
"""

import pathlib
import subprocess
import sys

import setuptools
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

REQUIREMENTS = [
    "absl-py>=1.4",
    "clang-format~=18.1.8",  # The layout that it gives is part of a corpus.
    # 0.7 refuses the tensors that TFF's private aggregators put into its events.
    "dp-accounting>=0.6,<0.7",
    "filelock>=3.12",
    "h5py>=3.11",
    "jax>=0.10",
    "jinja2>=3.1",
    "keras>=3.15,!=3.16.0",  # The recurrent layers of 3.16.0 do not pass their masks on.
    "matplotlib>=3.9",
    "numpy>=2,<2.6",  # TensorFlow 2.22 fails on import with 2.6.
    "optuna>=4",
    "pandas>=3.1",  # Its default parser reads every bit of a float.
    "petname>=2.6",
    "pillow>=10",
    "platformdirs>=3",
    "pooch>=1.8",
    "protobuf>=6.31",
    "pyarrow>=16",
    "PyGithub>=2.10",
    "pygments>=2.17",
    "pyyaml>=6",
    "requests>=2.31",
    "scikit-learn>=1.5",
    "scipy>=1.13",
    "tensorboard>=2.22",
    # TFF is no longer released, so the patches in bundling/ are checked for each TensorFlow.
    "tensorflow~=2.22.1",
    "tf-keras>=2.22",  # Keras 2, which is the `tf.keras` that TFF needs.
    "tqdm>=4.64",
    # The syntax trees that these give decide how source code is renamed, and so a corpus.
    "tree-sitter>=0.25,<0.26",
    "tree-sitter-c>=0.24,<0.25",
    "tree-sitter-glsl>=0.2,<0.3",
    "tree-sitter-python>=0.25,<0.26",
    "tree-sitter-solidity>=1.2.13,<2",
]

TFF_REQUIREMENTS = [
    "attrs>=23.1",
    "cachetools>=5.3",
    "dm-tree>=0.1.8",
    "grpcio>=1.46",
    "ml-dtypes>=0.5,<0.7",  # 0.7 takes 0.9 s to import, where 0.6 takes 0.02 s.
    "packaging>=22",
    "portpicker>=1.6",
    "six>=1.14",
    "typing-extensions>=4.5",
]

EXTRAS = {
    "gpu": ["tensorflow[and-cuda]", "jax[cuda12]"],
    "kubernetes": ["kubernetes>=30", "urllib3>=1.26"],
    "pretrained": ["huggingface-hub>=1", "keras-hub~=0.32.0", "safetensors>=0.5", "tokenizers>=1"],
    "ray": ["ray>=2.52"],
    "dev": [
        "hypothesis",
        "import-linter",
        "ipykernel",  # With nbclient, it runs the example notebook.
        "mypy",
        "nbclient",
        "pip",  # scripts/run fetches TFF with it.
        "psutil",
        "pytest",
        "pytest-xdist",
        "ruff",
    ],
}


# The compiled kernel, for two kinds of processor. Products are contracted only
# where the source says so, which makes the results the same whatever the compiler.
SOURCES = pathlib.Path("fedsim/runtime/streams/native/src")
COMPILING = "-std=c++17 -O2 -g0 -fvisibility=hidden -fopenmp-simd -fwrapv -ffp-contract=off"
COMPILING += " -fno-math-errno -fno-trapping-math"
PROCESSORS = {
    "avx2": "-march=x86-64-v3 -mtune=skylake",
    "avx512": "-march=x86-64-v4 -mtune=skylake-avx512 -mprefer-vector-width=512",
}
KERNELS = [
    setuptools.Extension(
        f"fedsim.runtime.streams.native._{name}",
        sorted(map(str, SOURCES.glob("*.cc"))),
        depends=sorted(map(str, SOURCES.glob("*.h"))),
        extra_compile_args=f"{COMPILING} {flags}".split(),
        libraries=["dl"],
        py_limited_api=True,  # It uses nothing of Python's.
        optional=True,  # Without a compiler, TensorFlow runs every operation.
    )
    for name, flags in PROCESSORS.items()
]


class BuildWithTff(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:  # scripts/run bundles TFF into the environment.
            return
        subprocess.run([sys.executable, "bundling/bundle.py", self.build_lib], check=True)


class LinuxWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", "manylinux_2_31_x86_64"  # The tag of the bundled wheel.


setuptools.setup(
    name="fedsim-tff",
    version="0.1.0",
    description="A fast, exactly repeatable federated learning simulator on TFF",
    long_description=pathlib.Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=setuptools.find_packages(include=["fedsim", "fedsim.*"]),
    package_data={"fedsim": ["py.typed", "jobs/job.yaml", "reporting/templates/*.html"]},
    ext_modules=KERNELS,
    install_requires=REQUIREMENTS + TFF_REQUIREMENTS,
    extras_require=EXTRAS,
    entry_points={"console_scripts": ["fedsim = fedsim.cli.main:command"]},
    cmdclass={"build_py": BuildWithTff, "bdist_wheel": LinuxWheel},
)
