import pytest

from tests import tiny_models


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return tiny_models.bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def reviews(tmp_path):
    """The options that train on a small table of texts."""
    path = tmp_path / "reviews.csv"
    tiny_models.reviews().to_csv(path, index=False)
    return {"data": path, "test_fraction": 0.3, "client_batch_size": 4, **tiny_models.COLUMNS}
