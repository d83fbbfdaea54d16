"""A fork while another thread is in the middle of one of our late imports."""

import sys

import pytest

import support

# The first thread stops as soon as it runs the body of the module, until the child has ended.
SCRIPT = """
import os, signal, sys, threading
{setup}
import specnest as sn

reached, done = threading.Event(), threading.Event()

def stop_in_module(frame, event, argument):
    if frame.f_code.co_name == "<module>" and frame.f_globals["__name__"].startswith("{module}"):
        reached.set()
        done.wait()

def use():
    {call}

def first():
    sys.settrace(stop_in_module)
    use()

thread = threading.Thread(target=first, daemon=True)
thread.start()
assert reached.wait(60), "the module was not imported late"
if not os.fork():
    signal.alarm(20)
    use()
    os._exit(0)
status = os.wait()[1]
done.set()
thread.join()
print(status)
"""
SAMPLE = "sn.sample_spec_nest({'a': sn.Spec((), 'int8')}, 0%s)"


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.parametrize(
    ("package", "module", "call"),
    [
        ("numpy", "specnest._ops.", SAMPLE % ""),
        ("numpy", "specnest._io.buffers.", "sn.allocate(sn.Spec((), 'int8'), 2, shared=True)"),
        ("numpy", "multiprocessing.", "sn.allocate(sn.Spec((), 'int8'), 2, shared=True)"),
        ("numpy", "specnest.datasets.", "from specnest.datasets import check"),
        ("gymnasium", "specnest.interop.", "sn.as_spec(gymnasium.spaces.Discrete(2))"),
        ("torch", "specnest._backends.torch.co", SAMPLE % ", backend='torch'"),
    ],
)
def test_the_child_can_use_the_module(package, module, call):
    support.need(package)
    script = SCRIPT.format(setup=f"import {package}", module=module, call=call)
    assert support.run_python(script) == "0"
