"""The kinds of leaf. Each file answers, for one kind, the questions in `_core/record.py`."""

from specnest._core.dtypes import COMPLEX_PARTS, ORDERED
from specnest._core.record import KIND_OF_DTYPE, KINDS
from specnest._kinds.complex import Complex
from specnest._kinds.numeric import Numeric
from specnest._kinds.sparse import Sparse
from specnest._kinds.text import Text

KINDS.update({kind.kind: kind for kind in (Numeric, Complex, Text, Sparse)})

KIND_OF_DTYPE.update(dict.fromkeys(ORDERED, Numeric))
KIND_OF_DTYPE.update(dict.fromkeys(COMPLEX_PARTS, Complex))
KIND_OF_DTYPE.update(string=Text)
