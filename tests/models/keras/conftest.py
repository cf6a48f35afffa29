import pytest

from fedsim.models.loading import build_model
from tests.models.keras.one_line import FILE, IMPORTS, PIXELS
from tests.support import config_of


@pytest.fixture(params=IMPORTS)
def model_of(request, tmp_path):
    def model_of(code, task=PIXELS, **options):
        (tmp_path / "m.py").write_text(FILE.format(IMPORTS[request.param], code))
        return build_model(config_of(model=f"{tmp_path}/m.py:build", **options), task)

    return model_of
