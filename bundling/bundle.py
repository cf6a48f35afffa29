"""Puts TensorFlow Federated, patched for today's libraries, into a folder of packages.

    python bundling/bundle.py SITE_PACKAGES

The bundle is a subfolder, which a `.pth` file puts after site-packages. So it overwrites no
package of the user's, and pip does not hold TFF's pins against fedsim's.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from patches import PATCHES, Patch

BUNDLE = "fedsim_bundled"
HERE = Path(__file__).resolve().parent
WHEELS = HERE.parent / "requirements" / "tff.txt"

# All of TFF, and the parts of two other libraries that its aggregators use.
KEPT = (
    "tensorflow_federated",
    "tensorflow_model_optimization/python/core/internal/tensor_encoding",
    "tensorflow_privacy/privacy/dp_query",
)


def bundle(site_packages: Path) -> None:
    folder = site_packages / BUNDLE
    shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory() as unpacked:
        unpack_wheels(Path(unpacked))
        move_kept_parts(Path(unpacked), folder)
    shutil.copyfile(HERE / "privacy_init.py", folder / "tensorflow_privacy" / "__init__.py")
    for patch in PATCHES:
        apply_patch(patch, folder)
    (site_packages / f"{BUNDLE}.pth").write_text(f"{BUNDLE}\n")


def unpack_wheels(target: Path) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-deps"]
    pip.append("--ignore-requires-python")  # TFF's limit is that of the TensorFlow that it pins.
    subprocess.run([*pip, "--require-hashes", "-r", WHEELS, "--target", target], check=True)


def move_kept_parts(unpacked: Path, folder: Path) -> None:
    for part in map(Path, KEPT):
        (folder / part).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(unpacked / part, folder / part)
        for package in part.parents[:-1]:
            (folder / package / "__init__.py").touch()
    for test in (folder / "tensorflow_privacy").rglob("*_test.py"):
        test.unlink()
    # The licences stay, under a name that pip does not take for an installed distribution.
    for metadata in unpacked.glob("*.dist-info"):
        shutil.move(metadata, folder / metadata.with_suffix(".about").name)


def apply_patch(patch: Patch, folder: Path) -> None:
    """Changes a file, and says so on its first line, as the Apache License asks."""
    path = folder / patch.path
    text = path.read_text(encoding="utf-8")
    for old, new in patch.replacements.items():
        if (count := text.count(old)) != 1:
            raise ValueError(f"{patch.path} should have {old!r} once, but has it {count} times.")
        text = text.replace(old, new)
    path.write_text(f"# Changed by fedsim: {patch.reason}\n{text}", encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    bundle(Path(sys.argv[1]))
