"""Python expressions to evaluate against both libraries, with the names of inputs.py.

`ar`, `ts`, `nu` and `co` are array_spec, tensor_spec, nest_utils and composite; `AS` and `BA` are
the two classes of array spec.
"""

import itertools


def each(templates, *columns):
    """Every template with every combination of the columns' items. Items end at `;` or a line."""
    lists = [
        [item.strip() for item in text.replace("\n", ";").split(";") if item.strip()]
        for text in (templates, *columns)
    ]
    return [template.format(*items) for template, *items in itertools.product(*lists)]


DTYPES = """
    'bool'; 'int8'; 'uint8'; 'int16'; 'uint16'; 'int32'; 'uint32'; 'int64'; 'uint64'; 'float16'
    'float32'; 'float64'; 'complex64'
"""
ARRAY_SPECS = """
    AS((2,), 'int32', 'n'); AS((), 'float32'); AS((2,), 'bool'); AS((0, 3), 'float64')
    AS((None, 2), 'float32'); AS((2,), str); AS((2,), object); BA((), 'int64', 0, 4, 'n')
    BA((2,), 'float32', [0, 1], 5); BA((2,), 'uint8', 0, 255); BA((2,), 'float32')
    BA((2,), 'int32', 0, [1, 2]); BA((2,), 'float32', -inf, inf)
"""
TENSOR_SPECS = """
    TS((2,), 'int32', 'n'); TS((), 'float32'); TS((2,), 'bool'); TS((2,), 'string')
    TS((0, 3), 'float64'); TS((None, 2)); TS(None); TS((2,), 'bfloat16'); TS((), 'variant')
    BT((), 'int64', 0, 4, 'n'); BT((2,), 'float32', [0, 1], 5); BT((None, 2), 'float32', 0, 1)
    BT((1, 2), 'int32', [[0, 1]], 7); SS((4, 5)); SS((None, 5), 'int32'); SS((0, 5))
    SS((4,), 'string'); RS((2, None), 'int32'); tf.IndexedSlicesSpec()
"""
NON_SPECS = "None; 3; 'x'; arr(2); ten(2)"
NESTS = """
    (); {}; []; {'z': X, 'a': [X, (X,)]}; OD(z=X, a=X); Pair(X, ()); wrap({'z': [X], 'a': (X,)})
    wrap(Pair(X, X)); collections.defaultdict(list, a=X); {1: X, 0: X}
"""
SPECS = ";".join(
    [ARRAY_SPECS, TENSOR_SPECS, NON_SPECS]
    + [NESTS.replace("X", leaf) for leaf in ("AS((2,), 'int32')", "BT((2,), 'int32', 0, 3)")]
)
STRUCTURES = """
    1; None; (); []; {}; [1]; (1,); [1, 2]; (1, 2); {'a': 1}; {'a': 1, 'b': 2}; OD(b=2, a=1)
    {'a': 1, 'c': 2}; Pair(1, 2); Twin(1, 2); Other(1, 2); {'a': {'x': 1}, 'b': [2]}
    {'a': {'x': 1, 'y': 3}, 'b': [2], 'c': 4}; {'a': (), 'b': None}; [{'a': 1, 'b': 2}]; [{'a': 1}]
    Pair({'a': 1}, ()); Pair({'a': 1, 'b': 2}, 3); wrap([1, 2]); wrap((1, 2))
    wrap({'a': 1, 'b': 2}); wrap(Pair(1, 2)); collections.defaultdict(list, a=1); sparse(2)
"""
# A value and its spec.
VALUES = """
    ten(2, 3), TS((2, 3)); ten(4, 2, 3), TS((2, 3)); ten(1, 2, 3), TS((2, 3))
    ten(4, 5, 2, 3), TS((2, 3)); ten(3), TS((2, 3)); ten(4, 2, 4), TS((2, 3)); ten(2, 4), TS((2, 3))
    ten(), TS(()); ten(4), TS(()); ten(1), TS(()); ten(0, 3), TS((3,))
    ten(4, 3), TS((3,), 'int32'); ten(4, 3), BT((3,), 'float32', 0, 1)
    ten(4, 3), AS((3,), 'float32'); ten(3), AS((3,), 'float32'); ten(4, 3), ten(3)
    ten(4, 2, 3), TS((None, 3)); ten(2, 3), TS((None, 3)); ten(4, 3), TS(None)
    np.zeros((4, 3)), TS((3,)); 1, TS((), 'int64'); 1.5, TS((), 'int32')
    arr(4, 3), TS((3,)); arr(3), TS((3,)); arr(1, 3), AS((3,), 'float32'); 1.0, TS(())
    [1.0, 2.0], TS(()); None, TS(()); None, None; ten(2), None; ten(2), 3; (), (); {}, {}
    TS((4, 3)), TS((3,)); TS((3,)), TS((3,)); AS((3,), 'float32'), TS((3,))
    rows(4, 3), TS((3,)); rows(1, 3), TS((3,)); rows(4, 5, 3), TS((3,)); dyn(4, 3), TS((3,))
    dyn(3), TS((3,)); dyn(4, 2), TS((3,)); dyn(4, 2, 3), TS((None, 3)); rankless(4, 3), TS((3,))
    rankless(3), TS((3,)); sparse(2, 3), SS((2, 3)); sparse(4, 2, 3), SS((2, 3))
    sparse(1, 2, 3), SS((2, 3)); sparse(4, 2, 3), SS((3,)); sparse(4, 3), TS((3,))
    ten(4, 3), SS((3,)); sparse(4, 3, hidden=True), SS((3,)); sparse(4, 3), sparse(3)
    sparse(4, 2, 3), SS((None, 3)); ragged(4, 2, 3), RS((None, None)); ragged(2, 3), RS((2, None))
    ragged(1, 2, 3), RS((None, None)); ragged(4, 3), TS((None,))
    {'z': ten(4), 'a': ten(4, 2)}, {'a': TS((2,)), 'z': TS(())}
    {'z': ten(1), 'a': ten(1, 2)}, OD(a=TS((2,)), z=TS(()))
    {'z': ten(3), 'a': ten(4, 2)}, {'a': TS((2,)), 'z': TS(())}
    {'z': ten(1), 'a': ten(1, 1, 2)}, {'a': TS((2,)), 'z': TS(())}
    {'z': ten(1), 'a': ten(1)}, {'a': TS((1,)), 'z': TS(())}
    {'z': ten(4), 'a': ten(4)}, {'a': TS(())}; {'a': ten(4)}, {'a': TS(()), 'z': TS(())}
    {'a': ten(4), 'z': ten(4)}, {'a': TS(()), 'z': ()}
    {'a': ten(4), 'z': ()}, {'a': TS(()), 'z': ()}
    [rows(4), rows(4, 2)], [TS(()), TS((2,))]; [rows(4), rows(3, 2)], [TS(()), TS((2,))]
    [ten(4), sparse(4, 2)], [TS(()), SS((2,))]; [ten(4)], (TS(()),); (ten(4),), {'a': TS(())}
    [ten(4)], [TS(()), TS(())]; ten(4), [TS(())]; Pair(ten(4), ()), Twin(TS(()), ())
    Pair(ten(4), ()), Other(TS(()), ()); (ten(4), ()), Pair(TS(()), ())
    {'a': [ten(4)], 'b': (ten(4),)}, wrap({'a': [TS(())], 'b': (TS(()),)})
    wrap({'a': [ten(4)], 'b': Pair(ten(4), ())}), {'a': [TS(())], 'b': Pair(TS(()), ())}
"""
TENSORS = """
    ten(); ten(1); ten(1, 3); ten(2, 3); ten(2, 1, 3); ten(0, 3); arr(1, 3); 1.0; None; ()
    rows(1, 3); rows(2, 3); dyn(2, 1, 3); rankless(1, 3); sparse(1, 3); sparse(4, 1, 3)
    sparse(4, 1, 3, hidden=True); ragged(1, 3); {'z': ten(1), 'a': [ten(1, 2)]}
    wrap({'z': ten(1), 'a': [ten(1, 2)]}); tf.constant([['a', 'b']])
"""
ARRAYS = """
    arr(); arr(1); arr(1, 3); arr(2, 3); arr(0, 3); np.float32(1); 1; 1.5; True; 'x'; None; (); {}
    [1, 2]; ten(1, 3); {'z': arr(1), 'a': [arr(1, 2)]}; OD(z=arr(2), a=Pair(arr(2, 3), ()))
    {'z': arr(2), 'a': arr(3)}; {'z': arr(1), 'a': None}
    wrap({'z': [arr(1)]}); arr(2, dtype='int32')
    arr(2); np.int64(3); np.int64(5); np.array([1, 9], 'float32'); np.array([np.nan, 1], 'float32')
    np.array(['a', 'b']); np.bool_(True)
"""
OUTER_DIMS = """
    None; (); []; (3,); [3, 1]; (0,); 3; (-1,); (None,); (1.5,); 'x'; np.array([3, 2])
    tf.TensorShape([3]); tf.constant([3, 2]); tf.constant([3], 'int64'); tf.constant(3)
    [tf.constant(3), 2]; hide([3, 2], [2]); hide([3, 2], [None]); [hide(3, []), 2]
    tf.shape(rows(4, 2))[:1]; tf.constant([], 'int32'); hide([3], None)
"""

EAGER_ONLY = [
    *each(
        "AS({}, {})",
        "(2,); [2, 3]; (); 3; None; (None, 2); np.array([2]); tf.TensorShape([2]); (-1,); ('a',)",
        "'int32'; np.float32; int; tf.int32; str; 'nope'; None",
    ),
    *each("BA((2,), {}); BA((2,), {}, 0, 1); BA((2,), {}, 0, 1).num_values", DTYPES + "; str"),
    *each(
        "BA((2,), {}, {}, {})",
        "'int32'; 'uint8'; 'float32'",
        "None; 0; -1; 0.5; -inf; [0, 1]; [0, 1, 2]; [[0, 1]]; [-inf, 0]; np.nan; 'x'",
        "None; 0; 1.5; 300; inf; [3, inf]",
    ),
    *each("BA((None, 2), 'float32', {}, 5); BA((), 'float32', {}, 5)", "0; [0]; [0, 1]"),
    *each(
        """
        repr({0}); hash({0}) == hash({0}); repickled({0}); {0}.replace(); {0}.replace(shape=[3, 2])
        {0}.replace(dtype='float64'); {0}.replace(name='m'); {0}.replace(maximum=9)
        {0}.replace(minimum=0); {0}.num_values; setattr({0}, 'shape', ()); setattr({0}, 'other', 1)
        {0}.minimum.flags.writeable; BA.from_spec({0}, 'm')
        """,
        ARRAY_SPECS,
    ),
    *each("({0} == {1}, {0} != {1})", ARRAY_SPECS, ARRAY_SPECS + "; 3; BA((2,), 'int32')"),
    *each("{}.check_array({})", ARRAY_SPECS, ARRAYS),
    *each("AS.from_array({0}); AS.from_array({0}, 'n'); BA.from_array({0})", ARRAYS),
    *each(
        """
        AS.from_spec({}); BA.from_spec({}); ar.is_bounded({}); ar.is_discrete({})
        ar.is_continuous({}); ts.is_bounded({}); ts.is_discrete({}); ts.is_continuous({})
        specs.is_bounded({}); specs.is_discrete({}); specs.is_continuous({}); specs.from_spec({})
        ts.to_array_spec({}); ts.to_nest_array_spec({}); Form(ar.sample_bounded_spec({}, rng()))
        Form(ar.sample_spec_nest({}, rng())); Form(ar.sample_spec_nest({}, np.random, [3]))
        ar.add_outer_dims_nest({}, (3,)); ts.add_outer_dims_nest({}, (3, None))
        ts.add_outer_dim({}); ts.add_outer_dim({}, 3); ts.with_dtype({}, tf.float64)
        ts.with_dtype({}, 'int32'); ts.remove_outer_dims_nest({}, 0)
        ts.remove_outer_dims_nest({}, 1); ts.remove_outer_dims_nest({}, 2)
        ts.remove_outer_dims_nest({}, -1); ts.from_proto(ts.to_proto({}))
        ts.from_packed_proto(packed(ts.to_proto({}))); written(ts.to_pbtxt_file, {})
        ts.from_pbtxt_file(scratch(written(ts.to_pbtxt_file, {}))); nu.spec_shape({})
        nu.assert_value_spec({}, 'net'); nu.remove_singleton_batch_spec_dim({}, 1)
        ts.to_placeholder({})
        """,
        SPECS,
    ),
    *each(
        """
        ar.is_discrete({}); ts.is_continuous(np.dtype({}))
        ar.is_discrete(AS((), {})); ar.is_continuous(AS((), {})); ts.is_discrete(TS((), {}))
        ts.is_continuous(TS((), {})); Form(ar.sample_spec_nest(AS((2,), {}), rng()))
        Form(ar.sample_bounded_spec(BA((), {}, 0, 1), rng())); ts.from_spec(BA((2,), {}, 0, [1, 1]))
        written(ts.to_pbtxt_file, BT((2,), {}, 0, [0, 1]))
        """,
        DTYPES,
    ),
    *each(
        "Form(ar.sample_spec_nest(BA((), 'int32', 0, 3), {}))", "None; 3; np.random.default_rng()"
    ),
    *each(
        """
        Form(ar.sample_spec_nest(BA((2,), 'int32', 0, 3), rng(), {}))
        ar.add_outer_dims_nest(BA((2,), 'int32', 0, 3), {}); ts.add_outer_dim(TS((2,)), {})
        ts.add_outer_dims_nest(BT((2,), 'int32', 0, 3), {})
        """,
        OUTER_DIMS,
    ),
    *each(
        "ar.check_arrays_nest({}); ar.assert_arrays_spec_nest({}); nu.get_outer_array_shape({})",
        VALUES.replace("ten(", "arr(").replace("TS(", "vector("),
    ),
    *each(
        "ar.check_arrays_nest({}, {}); ar.assert_arrays_spec_nest({}, {})",
        ARRAYS,
        "BA((2,), 'float32', 0, 5); AS((), int); TS((2,)); None; [AS((), int), AS((), int)]",
    ),
    *each("ts.from_pbtxt_file(scratch({}))", "; ''; 'x'; 'dict_value {'; 'int64_value: 1'; None"),
    *each(
        "ts.from_proto({}); ts.from_packed_proto({})", "None; b''; packed(TS(()).shape.as_proto())"
    ),
    *each("ts.to_pbtxt_file({}, TS(()))", "'no/such/folder/x.pbtxt'; '.'; None"),
    *each(
        """
        nu.assert_same_structure({}, {}); nu.assert_same_structure({}, {}, check_types=False)
        nu.assert_same_structure({}, {}, allow_shallow_nest1=True, message='m')
        nu.assert_same_structure({}, {}, expand_composites=True); nu.prune_extra_keys({}, {})
        """,
        STRUCTURES,
        STRUCTURES,
    ),
    *each(
        """
        nu.flatten_with_joined_paths({0}); nu.flatten_with_joined_paths({0}, True)
        nu.flatten_with_tuple_paths({0}); nu.flatten_up_to([0], [{0}]); nu.has_tensors({0})
        nu.has_tensors(1, [{0}, ten()]); nu.map_structure_up_to([0], lambda x: [x], [{0}])
        nu.map_structure_with_paths(lambda path, x: path, {0})
        nu.fast_map_structure(lambda *x: len(x), {0}, {0})
        nu.fast_map_structure(lambda *x: len(x), {0}, [1, 2, 3])
        nu.fast_map_structure(lambda x: x, {0}, expand_composites=True)
        nu.fast_map_structure(lambda x: x, {0}, other=True)
        nu.fast_map_structure_flatten(lambda x, y: x + y, {0}, [1, 2], [3, 4])
        """,
        STRUCTURES,
    ),
    *each(
        """
        nu.batch_nested_array({0}); nu.unbatch_nested_array({0}); nu.unstack_nested_arrays({0})
        nu.unbatch_nested_tensors_to_arrays({0}); nu.stack_nested_arrays([{0}, {0}])
        list(nu.unstack_nested_arrays_into_flat_items({0})); nu.has_tensors({0})
        type(nu.unstack_nested_arrays_into_flat_items({0})).__name__
        """,
        ARRAYS,
    ),
    *each(
        "nu.stack_nested_arrays({}); nu.stack_nested_tensors({})",
        """
        []; [arr(2), arr(3)]; [arr(2), arr(2, dtype='int32')]; [{'a': 1}, {'b': 1}]; [[1], (2,)]
        [{'a': 1, 'b': 2}, {'b': 3, 'a': 4}]; [[1], [1, 2]]; arr(2, 3); ({'a': 1}, OD(a=2))
        """,
    ),
    *each(
        "nu.remove_singleton_batch_spec_dim({}, {})",
        "TS((1, 1, 3), name='n'); TS((1, 2)); TS((None, 2)); BT((1, 2), 'int32', 0, 3); SS((1, 2))",
        "0; 1; 2; 4; -1",
    ),
    *each(
        "nu.assert_value_spec({}, 'net')",
        "TS((1,)); TS((1, 1)); TS((), 'int32'); TS((), 'float64'); [TS(()), TS((1,))]; SS((1,))",
    ),
    *each(
        "nu.flatten_and_check_shape_nested_specs({}, {})",
        *["TS((2,)); TS((None,)); TS(None); TS((3,)); [TS((2,))]; (TS((2,)),); AS((2,), int); ()"]
        * 2,
    ),
]

ALL_MODES = [
    *each(
        """
        Form(ts.sample_spec_nest({})); Form(specs.sample_spec_nest({}, 1, [3]))
        Form(ts.sample_spec_nest({}, outer_dims=hide([3], [1]))); Form(ts.sample_bounded_spec({}))
        Form(ts.sample_bounded_spec({}, 1, [3])); ts.zero_spec_nest({})
        specs.zero_spec_nest({}, [3]); Form(ts.sample_spec_nest({}, minimum=1, maximum=2))
        """,
        SPECS,
    ),
    *each(
        """
        Form(ts.sample_spec_nest(TS((2,), {}))); ts.sample_bounded_spec(BT((2,), {}, 1, 1))
        ts.zero_spec_nest(TS((2,), {})); Form(ts.sample_spec_nest(SS((2, 2), {})))
        """,
        DTYPES,
    ),
    *each(
        """
        Form(ts.sample_spec_nest(TS((2,)), outer_dims={})); ts.zero_spec_nest(TS((2,)), {})
        Form(ts.sample_spec_nest(SS((2,)), outer_dims={}))
        Form(ts.sample_bounded_spec(BT((2,), 'int32', 0, 3), outer_dims={}))
        """,
        OUTER_DIMS,
    ),
    *each(
        "Form(ts.sample_spec_nest(TS((2,)), {}))",
        "0; -1; 2**70; np.int64(1); 1.5; 'x'; (1, 2); tf.constant(1); tf.constant([1, 2])",
    ),
    *each(
        "Form(ts.sample_spec_nest({}, minimum={}, maximum={}))",
        "TS((2,)); TS((2,), 'int32'); BT((2,), 'float32', 0, 4)",
        "None; 1; 5; [1, 2]; tf.constant(1); hide(1.0, [])",
        "None; 3",
    ),
    *each(
        """
        nu.is_batched_nested_tensors({}); nu.is_batched_nested_tensors({}, 2)
        nu.is_batched_nested_tensors({}, 0); nu.is_batched_nested_tensors({}, 1, True, False)
        nu.batch_nested_tensors({}); nu.unbatch_nested_tensors({}); nu.split_nested_tensors({}, 2)
        nu.split_nested_tensors({}, [1, 3]); nu.unstack_nested_tensors({})
        nu.flatten_multi_batched_nested_tensors({}); nu.get_outer_shape({}); nu.get_outer_rank({})
        nu.assert_matching_dtypes_and_inner_shapes({}, 'caller', 'x', 'y')
        nu.assert_matching_dtypes_and_inner_shapes({}, 'caller', 'x', 'y', True)
        nu.assert_tensors_matching_dtypes_and_shapes({}, 'caller', 'x', 'y')
        """,
        VALUES,
    ),
    *each(
        "nu.split_nested_tensors({}, {})",
        "ten(4, 3), TS((3,)); sparse(4, 3), SS((3,))",
        "1; 3; 0; [2, -1]; [1, 1]; tf.constant(2); tf.constant([1, 3]); np.array([1, 3])",
    ),
    *each(
        "nu.assert_tensors_matching_dtypes_and_shapes({}, {}, 'caller', 'x', 'y')",
        *["ten(2); ten(3); ten(2, dtype='int32'); arr(2); dyn(2); rankless(2); sparse(2); 1.0"] * 2,
    ),
    *each(
        """
        nu.batch_nested_tensors({0}); nu.unbatch_nested_tensors({0}); nu.spec_shape({0})
        nu.stack_nested_tensors([{0}, {0}]); nu.stack_nested_tensors([{0}, {0}], -1)
        nu.tile_batch({0}, 2); nu.tile_batch({0}, hide(2, [])); nu.tile_batch({0}, 0)
        nu.has_tensors({0}); co.shape({0}); co.reshape({0}, [-1]); co.reshape({0}, [3, 1])
        nu.unbatch_nested_tensors_to_arrays({0})
        """,
        TENSORS,
    ),
    *each("co.squeeze({}, {}); co.expand_dims({}, {})", TENSORS, "0; 1; -1; -2; 5; None; [0]"),
    *each(
        "co.slice_from({}, {}, {}); co.slice_to({}, {}, {})",
        "ten(4, 3); arr(4, 3); dyn(4, 3); rankless(4, 3); sparse(4, 3); sparse(4, 3, hidden=True)"
        "; ragged(4, 3)",
        "0; 1; -1; 2",
        "0; 1; -1; 9; -9; hide(1, [])",
    ),
    *each(
        "nu.where({}, {})",
        """
        True; tf.constant(False); tf.constant([True, False]); np.array([True, False]); [True, False]
        tf.constant([True]); tf.constant([[True, False], [False, True]]); tf.constant([1, 0])
        hide([True, False], [None]); hide([True, False], None)
        """,
        """
        ten(2), -ten(2); ten(2, 2, 3), -ten(2, 2, 3); ten(3, 2), -ten(3, 2); ten(), -ten()
        ten(2, 2), -ten(2); ten(2), -ten(2, 2); ten(2, 2), -1.0; 1.0, ten(2, 2)
        arr(2, 2), -arr(2, 2); dyn(2, 2), -dyn(2, 2); rankless(2, 2), -rankless(2, 2)
        ten(2), ten(2, dtype='int32'); {'a': ten(2), 'b': ()}, wrap({'a': -ten(2), 'b': ()})
        [ten(2)], (ten(2),); {'a': ten(2)}, {'b': ten(2)}; sparse(2, 2), sparse(2, 2); (), ()
        ragged(2, 2), -ragged(2, 2); None, None
        """,
    ),
]

# Placeholders cannot be run unfed, so only what the graph knows of them is compared.
GRAPH_ONLY = [
    *each(
        """
        ts.to_placeholder({}); ts.to_placeholder({}, (None, 3)); ts.to_nest_placeholder({})
        ts.to_nest_placeholder({}, name_scope='s', outer_dims=[None])
        """,
        SPECS,
    ),
    *each("ts.to_placeholder(TS((2,)), {})", OUTER_DIMS),
    *each(
        """
        ts.to_placeholder_with_default({0}); ts.to_placeholder_with_default({0}, (None,))
        """,
        VALUES,
    ),
    *each(
        "ts.to_nest_placeholder({}, {}, 's', {})",
        "TS((2,)); TS((None,)); [TS((), 'int64', 'n'), TS((2,), 'bool')]",
        "0; 1.5; np.ones(()); np.ones(5)",
        "(); [4]; [None]",
    ),
]
