import pytest
import tf_keras

from fedsim.models.initializers import RULES


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_gives_the_numbers_of_keras_2(rule):
    for shape in [(3, 8), (8, 3)] + [(2, 3, 4, 5)] * (rule != "Orthogonal"):
        expected = getattr(tf_keras.initializers, rule)(seed=5)(shape)
        assert (RULES[rule](shape, [5, 0]) == expected).numpy().all()
