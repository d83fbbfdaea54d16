"""Run the Python blocks of a Markdown page, in order and in one namespace."""

import doctest
import re

_BLOCK = re.compile(r"^```(?:python|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)
DOCTEST_FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_doctest(text, namespace, name):
    """The number of examples, all of which must pass."""
    test = doctest.DocTestParser().get_doctest(text, namespace, name, name, 0)
    report = []
    result = doctest.DocTestRunner(optionflags=DOCTEST_FLAGS).run(
        test, out=report.append, clear_globs=False
    )
    assert not result.failed, "".join(report)
    namespace.update(test.globs)
    return result.attempted


def blocks_of(page):
    return _BLOCK.findall(page.read_text(encoding="utf-8"))


def run_page(page):
    namespace = {"__name__": "__main__"}
    for block in blocks_of(page):
        if block.lstrip().startswith(">>>"):
            run_doctest(block, namespace, page.name)
        else:
            exec(compile(block, page.name, "exec"), namespace)
    return namespace
