"""UCI Heart Disease, prepared as in FLamby (Ogier du Terrail et al., 2022)."""

from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

_HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")
_COLUMNS = "age,sex,cp,trestbps,chol,fbs,restecg,thalach,exang,oldpeak,slope,ca,thal,num"
_MOSTLY_MISSING = ["slope", "ca", "thal"]
_CATEGORIES = {"cp": [1, 2, 3, 4], "restecg": [0, 1, 2]}
_TRAIN_SHARE = 0.66
_SPLIT_SEED = 43
_EPSILON = 1e-9  # Switzerland's cholesterol is constant, so its deviation is 0.


class _Examples(NamedTuple):
    x: np.ndarray
    y: np.ndarray


def prepare(folder: Path, output: BinaryIO) -> None:
    """Writes the four hospitals' files in `folder` as one .npz file.

    fedsim does not scale the arrays of such a file, so each hospital keeps its own scale.
    """
    hospitals = [_prepare_hospital(folder / f"processed.{name}.data") for name in _HOSPITALS]
    arrays: dict[str, Any] = {}
    for split in ("train", "test"):
        parts = [hospital[split] for hospital in hospitals]
        arrays[f"x_{split}"] = np.concatenate([part.x for part in parts]).astype(np.float32)
        arrays[f"y_{split}"] = np.concatenate([part.y for part in parts])
        arrays[f"client_{split}"] = np.repeat(_HOSPITALS, [len(part.y) for part in parts])
    np.savez(output, **arrays)


def _prepare_hospital(path: Path) -> dict[str, _Examples]:
    """Returns one hospital's examples by split, standardised over its training rows."""
    import pandas as pd
    from sklearn.model_selection import train_test_split

    table = pd.read_csv(path, names=_COLUMNS.split(","), na_values="?", dtype=float)
    table = table.drop(columns=_MOSTLY_MISSING).dropna()
    y = (table.pop("num") > 0).to_numpy(np.int32)
    for name, categories in _CATEGORIES.items():
        table[name] = pd.Categorical(table[name], categories)
    x = pd.get_dummies(table, drop_first=True).to_numpy(float)
    # A class of two rows or fewer, as in Switzerland, cannot be stratified.
    strata = y if np.bincount(y, minlength=2).min() > 2 else None
    train, test = train_test_split(
        np.arange(len(y)), train_size=_TRAIN_SHARE, random_state=_SPLIT_SEED, stratify=strata
    )
    x = (x - x[train].mean(axis=0)) / (x[train].std(axis=0, ddof=1) + _EPSILON)
    return {"train": _Examples(x[train], y[train]), "test": _Examples(x[test], y[test])}
