"""Run the command line in this process."""

import contextlib
import io
import json
import shlex
from typing import NamedTuple

import pytest

from specnest.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


def run(line):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
    return Run(status, out.getvalue(), err.getvalue())
