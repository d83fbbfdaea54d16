"""Compile the Triton kernels for sm_90, and read their machine code. test_triton.py runs this."""

import triton
from kernels import GPU_LEAVES, machine_code
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from specnest._backends.torch.within import check


def check_the_common_path():
    for leaf, most in GPU_LEAVES.values():
        code = machine_code(leaf)
        assert code.per_element <= most, code
        assert (code.store_bytes, code.calls, code.spills) == (16, 0, 0), code


def check_the_other_paths():
    assert machine_code(((2,), "uint8", 0, [3, 7]), start=1).calls
    for dtype, high in [("float16", 1), ("float64", [1, 2]), ("int64", 2**60 + 5)]:
        code = machine_code(((2,), dtype, 0, high))
        assert not code.calls and not code.spills, code


def check_validation():
    runs = [name for name in check.arg_names if name.endswith(("_repeat", "_columns"))]
    for dtype, ones in [("*bf16", runs[:3]), ("*u64", [])]:
        types = ["*u1", dtype, "i64", *[dtype, "i32", "i32"] * 2, "constexpr", "constexpr"]
        # A launch makes a constant of each integer that is 1.
        constants = dict.fromkeys(ones, 1) | {"finite": "f" in dtype, "per_tile": 2048}
        signature = dict(zip(check.arg_names, types, strict=True))
        source = ASTSource(check, signature | dict.fromkeys(constants, "constexpr"), constants)
        assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]


check_the_common_path()
check_the_other_paths()
check_validation()
print("done")
