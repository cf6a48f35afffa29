"""Builds fedsim, with the unmodified TensorFlow Federated wheel bundled beside it.

pip cannot resolve TFF 0.87's own requirements, so they are declared here, in versions
that exist, and TFF itself is unpacked into a folder of the wheel. A `.pth` file puts
that folder after site-packages, so a TFF that the user installed takes precedence.
"""

import pathlib
import shutil
import subprocess
import sys

import setuptools
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

BUNDLE = "fedsim_bundled"

REQUIREMENTS = [
    "absl-py>=1.4",
    "clang-format~=18.1.8",  # Pinned: the layout that it gives is part of a corpus.
    "dp-accounting>=0.6",
    "filelock>=3.12",
    "h5py>=3.11",
    "jax>=0.10",
    "jinja2>=3.1",
    "keras>=3.15",
    "matplotlib>=3.9",
    "numpy>=2",
    "optuna>=4",
    "pandas>=3",
    "petname>=2.6",
    "pillow>=10",
    "platformdirs>=3",
    "pyarrow>=16",
    "PyGithub>=2.10",
    "pygments>=2.17",
    "pyyaml>=6",
    "requests>=2.31",
    "scikit-learn>=1.5",
    "tensorboard>=2.22",
    "tensorflow~=2.22.1",
    "tf-keras~=2.22.0",
    "tqdm>=4.64",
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
    "portpicker>=1.6",
]

EXTRAS = {
    "gpu": ["tensorflow[and-cuda]", "jax[cuda12]"],
    "kubernetes": ["kubernetes>=30"],
    "ray": ["ray>=2.52"],
    "dev": ["hypothesis", "import-linter", "mypy", "psutil", "pytest", "pytest-xdist", "ruff"],
}


# The kernel of fedsim/runtime/native, for two kinds of processor. Products are contracted only
# where the source says so, which makes the results the same whatever the compiler.
SOURCES = pathlib.Path("fedsim/runtime/native/src")
COMPILING = "-std=c++17 -O2 -g0 -fvisibility=hidden -fopenmp-simd -fwrapv -ffp-contract=off"
COMPILING += " -fno-math-errno -fno-trapping-math"
PROCESSORS = {
    "avx2": "-march=x86-64-v3 -mtune=skylake",
    "avx512": "-march=x86-64-v4 -mtune=skylake-avx512 -mprefer-vector-width=512",
}
KERNELS = [
    setuptools.Extension(
        f"fedsim.runtime.native._{name}",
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
        if self.editable_mode:  # scripts/run installs TFF into the environment.
            return
        root = pathlib.Path(self.build_lib)
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--require-hashes"]
        target = ["--no-compile", "--upgrade", "--target", str(root / BUNDLE)]
        subprocess.run([*pip, *target, "-r", "requirements/tff.txt"], check=True)
        # Its licence stays, under a name that keeps pip from holding TFF's own pins against ours.
        for metadata in (root / BUNDLE).glob("*.dist-info"):
            shutil.rmtree(about := metadata.with_suffix(".about"), ignore_errors=True)
            metadata.rename(about)
        (root / f"{BUNDLE}.pth").write_text(f"{BUNDLE}\n")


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
    package_data={"fedsim": ["py.typed", "jobs/job.yaml", "report/templates/*.html"]},
    ext_modules=KERNELS,
    install_requires=REQUIREMENTS + TFF_REQUIREMENTS,
    extras_require=EXTRAS,
    entry_points={"console_scripts": ["fedsim = fedsim.cli.main:command"]},
    cmdclass={"build_py": BuildWithTff, "bdist_wheel": LinuxWheel},
)
