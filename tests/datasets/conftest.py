import pytest

from specnest._arrays.lazy import base


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tiny_pieces(monkeypatch):
    """So that small arrays are read in many pieces."""
    monkeypatch.setattr(base, "PIECE_BYTES", 40)
    monkeypatch.setattr(base, "LARGEST_PIECE_BYTES", 200)
