"""Build the extensions with ASan and UBSan, and run the tests that reach them."""

import os
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import pytest

from support import IN_CI, ROOT

MODULES = {"_native/kernel": "_kernel", "_native/loops": "_loops"}
TESTS = {
    "core": "compiled_values twin kernel mask nests misfits outer_shape stack validate",
    "summary": "figures quantiles",
}
# Slow under the sanitizers, and with no C of their own.
LEFT_OUT = "best_set_is_chosen or threads_can_be_limited or first_sample_with_bounds"


@pytest.mark.skipif(
    not IN_CI and not (sys.platform == "linux" and shutil.which("gcc")), reason="needs GCC on Linux"
)
def test_clean_under_sanitizers(tmp_path):
    package = tmp_path / "specnest"
    shutil.copytree(ROOT / "src" / "specnest", package, ignore=shutil.ignore_patterns("*.so"))
    flags = "-O1 -g -std=c11 -shared -fPIC -Wall -Werror -fsanitize=address,undefined"
    for folder, name in MODULES.items():
        includes = [np.get_include(), sysconfig.get_path("include"), package / "_native/loops"]
        output = (package / folder).with_name(f"{name}.so")
        command = [
            "gcc",
            *flags.split(),
            "-fno-sanitize-recover=all",
            "-ffp-contract=off",
            package / folder / "module.c",
        ]
        subprocess.run([*command, *(f"-I{path}" for path in includes), "-o", output], check=True)
    runtimes = [
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    environment = os.environ | {
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": str(tmp_path),
        "SPECNEST_TEST_CORE_ONLY": "1",
    }
    script = (
        "import sys, pytest, specnest._native._kernel as kernel\n"
        f"assert kernel.__file__.startswith({str(tmp_path)!r})\n"
        "sys.exit(pytest.main(sys.argv[1:]))"
    )
    files = [
        ROOT / "tests" / folder / f"test_{name}.py"
        for folder, names in TESTS.items()
        for name in names.split()
    ]
    options = ["-q", "--capture=sys", "-p", "no:cacheprovider", "-k", f"not ({LEFT_OUT})"]
    done = subprocess.run(
        [sys.executable, "-c", script, *options, *files],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[:3000]
