"""The kinds of leaf. Each file answers, for one kind, the questions in `_core/record.py`."""

from specnest._core.dtypes import COMPLEX_PARTS, ORDERED
from specnest._core.record import KIND_OF_DTYPE, KINDS
from specnest._kinds.complex import Complex
from specnest._kinds.graph import Graph
from specnest._kinds.numeric import Numeric
from specnest._kinds.one_hot import OneHot
from specnest._kinds.one_of import OneOf
from specnest._kinds.sequence import SequenceOf
from specnest._kinds.sparse import Sparse
from specnest._kinds.text import Text

for _kind in (Numeric, Complex, Text, Sparse, OneHot, SequenceOf, OneOf, Graph):
    KINDS[_kind.kind] = _kind

KIND_OF_DTYPE.update(dict.fromkeys(ORDERED, Numeric))
KIND_OF_DTYPE.update(dict.fromkeys(COMPLEX_PARTS, Complex))
KIND_OF_DTYPE.update(string=Text)
