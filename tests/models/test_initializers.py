import pytest
import tf_keras

from fedsim.models import initializers

MATRICES = [(3, 8), (8, 3)]
FILTER = (2, 3, 4, 5)


@pytest.mark.parametrize(
    ("ours", "theirs", "shapes"),
    [
        (initializers.random_uniform, "RandomUniform", [*MATRICES, FILTER]),
        (initializers.glorot_uniform, "GlorotUniform", [*MATRICES, FILTER]),
        (initializers.he_normal, "HeNormal", [*MATRICES, FILTER]),
        (initializers.orthogonal, "Orthogonal", MATRICES),
    ],
)
def test_an_initializer_gives_the_numbers_of_keras_2(ours, theirs, shapes):
    for shape in shapes:
        expected = getattr(tf_keras.initializers, theirs)(seed=5)(shape)
        assert (ours(shape, [5, 0]) == expected).numpy().all()
