import pytest

import support

# It needs the original's own environment: see scripts/compare-tf-agents.
collect_ignore = ["differential"]


@pytest.fixture
def tf():
    return support.need("tensorflow")


@pytest.fixture(params=["eager", "function", "graph"])
def run(request, tf):
    """Call a function without arguments in each of TensorFlow's modes, and get NumPy results."""

    def in_mode(function):
        if request.param != "graph":
            return support.to_numpy(
                (function if request.param == "eager" else tf.function(function))()
            )
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            dense = support.map_nest(
                lambda x: tf.sparse.to_dense(x) if isinstance(x, tf.SparseTensor) else x, function()
            )
            return support.to_numpy(session.run(support.map_nest(tf.convert_to_tensor, dense)))

    return in_mode
