import pytest

from fedsim.reporting import drawing


@pytest.fixture
def figures(monkeypatch):
    """The figures by name, kept to be looked into and not rendered."""
    kept = {}

    def finish(name, caption, figure):
        kept[name] = figure
        return drawing.Picture(name, caption, b"", b"", figure.get_figwidth())

    monkeypatch.setattr(drawing, "finish", finish)
    return kept
