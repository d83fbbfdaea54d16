"""The kinds of leaf. Each file answers, for one kind, the questions in `_plan/leaf.py`."""

from specnest._base.dtypes import COMPLEX_PARTS, ORDERED
from specnest._plan.leaf import KIND_OF_DTYPE, KINDS
from specnest._specs.complex import Complex
from specnest._specs.graph import Graph
from specnest._specs.numeric import Numeric
from specnest._specs.one_hot import OneHot
from specnest._specs.one_of import OneOf
from specnest._specs.sequence import SequenceOf
from specnest._specs.sparse import Sparse
from specnest._specs.text import Text

for _kind in (Numeric, Complex, Text, Sparse, OneHot, SequenceOf, OneOf, Graph):
    KINDS[_kind.tag] = _kind

KIND_OF_DTYPE.update(dict.fromkeys(ORDERED, Numeric))
KIND_OF_DTYPE.update(dict.fromkeys(COMPLEX_PARTS, Complex))
KIND_OF_DTYPE.update(string=Text)
