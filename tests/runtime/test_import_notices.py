import contextlib
import os
import sys

import pytest

from fedsim.runtime.import_notices import notices_hidden

NOTICES = (
    "WARNING: All log messages before absl::InitializeLog() is called are written to STDERR\n"
    "I0000 00:00:1700000000.000000      12 port.cc:153] oneDNN custom operations are on.\n"
)
ERROR = "E0000 00:00:1700000000.000000      12 loader.cc:1] A library is missing.\n"


@pytest.mark.parametrize(("level", "shown"), [("3", ERROR), ("0", NOTICES + ERROR)])
def test_a_failed_import_shows_its_errors_and_its_notices_only_on_request(
    monkeypatch, capfd, level, shown
):
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", level)
    monkeypatch.delitem(sys.modules, "tensorflow")
    with contextlib.suppress(ImportError), notices_hidden():
        os.write(2, (NOTICES + ERROR).encode())
        raise ImportError
    os.write(2, NOTICES.encode())
    assert capfd.readouterr().err == shown + NOTICES
