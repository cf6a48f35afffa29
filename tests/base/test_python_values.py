"""Values as a notebook has them reach options and keyword arguments unchanged."""

import numpy as np
import pandas as pd

import fedsim
from fedsim.base import keywords


def test_none_stays_none_and_its_name_stays_text():
    def build(activation="relu", norm="batch", name="a"):
        pass

    given = {"activation": None, "norm": "none", "name": "None"}
    assert keywords.bind("model_arg", build, keywords.as_texts("model_arg", given)) == given


def test_a_list_of_columns_may_be_an_index_or_an_array():
    for columns in (pd.Index(["a", "b"]), np.array(["a", "b"])):
        config = fedsim.CorpusConfig(data="t.csv", input_columns=columns)
        assert config.input_columns == ("a", "b")
        config = fedsim.CorpusConfig(data="t.csv", label_column=columns)
        assert config.label_column == "a,b"
