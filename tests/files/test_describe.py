import io

import specnest as sn
import support
from specnest import Spec

HOSTILE = {"<b>[red]\x1b[2J": Spec(("<i>[/]\x07",), "int8")}


def test_table():
    spec = {
        "画像": Spec((84, 84, 3), "uint8"),
        "arms": [Spec(("T", 5), "float32", -1, [1, 2, 2, 2, 2]), sn.SparseSpec((9,), "int8")],
    }
    assert str(sn.describe(spec)).splitlines() == [
        "path     shape        dtype        bounds             bytes",
        "arms[0]  ('T', 5)     float32      [-1.0, 1.0..2.0]       ?",
        "arms[1]  (9,)         sparse int8                         ?",
        "画像     (84, 84, 3)  uint8                          21,168",
        "3 leaves, at least 21,168 bytes",
    ]
    assert sn.describe(spec).nbytes == 21168


def test_no_leaves():
    assert str(sn.describe({})).endswith("0 leaves, 0 bytes")


def test_names_stay_text_in_html():
    html = sn.describe(HOSTILE)._repr_html_()
    assert "&lt;b&gt;" in html
    assert "<b>" not in html
    assert "<i>" not in html


def test_names_stay_text_in_a_terminal():
    screen = io.StringIO()
    support.need("rich.console").Console(file=screen, width=200).print(sn.describe(HOSTILE))
    for text in (screen.getvalue(), str(sn.describe(HOSTILE))):
        assert r"<b>[red]\x1b[2J" in text
        assert r"<i>[/]\x07" in text
