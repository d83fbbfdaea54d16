"""The deliberate differences. Each is a row of docs/tf-agents.md, under the same label.

A rule gives the ways in which outcomes may differ, and a pattern for the case. The ways:
`accepts` (only the original raises), `rejects` (only the drop-in raises), `error` (both raise,
different types) and `result` (both return, different results).

A rule only names the reason, and excuses nothing: pinned.txt holds what each such case must do.
"""

ARRAY_SPEC = r"(AS|BA)\("
TENSOR_SPEC = r"(TS|BT|SS|RS)\("
SAMPLE = r"\.sample_(spec_nest|bounded_spec)\("
FILL = r"\.(sample_spec_nest|sample_bounded_spec|zero_spec_nest)\("
SMALL_TYPES = "bool|int8|int16|uint16|uint32|uint64|complex64"

RULES = [
    ("Either family", "accepts error", rf"^(Form\()?(ts|specs|nu)\..*{ARRAY_SPEC}"),
    ("Either family", "accepts error", rf"^(Form\()?(ar|AS|BA)\..*{TENSOR_SPEC}"),
    ("Either family", "result", rf"^ar\.(is_bounded|check_arrays_nest)\(.*{TENSOR_SPEC}"),
    ("Either family", "accepts", r"^AS\(.*tf\.int32"),
    ("Either family", "accepts error", rf"^nu\.assert_tensors_matching.*{TENSOR_SPEC}"),
    ("Either family", "accepts error", r"^nu\.\w+\((arr\(|np\.|1[,.]|True|'x'|1\))"),
    ("Either family", "accepts error", r"^nu\.assert_tensors_matching.*, 1\.0, "),
    ("Either family", "accepts error", r"^nu\.unbatch_nested_tensors_to_arrays\((.*arr|None|\[1)"),
    ("Either family", "result", r"^nu\.get_outer_array_shape\(.*(rows|dyn|rankless|sparse|ragged)"),
    ("Every dtype", "accepts", rf"{SAMPLE}\w\w\(\([\d, ]*\), ('({SMALL_TYPES})'|str|object)"),
    ("Every dtype", "accepts", r"^(BA|BA\.from_spec|AS\.from_array|BA\.from_array)\(.*bool"),
    ("Every dtype", "result", r"^AS\(\(2,\), (str|object)\)\.check_array\(np\.array\(\['a'"),
    ("Bounds in samples", "accepts", rf"{SAMPLE}.*(\[0, 1\]|\[1, 2\])"),
    ("Bounds in samples", "accepts rejects error", rf"{SAMPLE}.*minimum=(5|tf\.|hide)"),
    ("Bounds in samples", "accepts error", r"\.sample_bounded_spec\((AS|TS|SS|RS)\("),
    ("Seeds", "accepts", rf"{SAMPLE}(.*default_rng|TS\(\(2,\)\), tf\.constant)"),
    ("Outer dims", "accepts error", rf"{FILL}.*(outer_dims=|TS\(\(2,\)\), |rng\(\), )"),
    (
        "Outer dims",
        "accepts rejects error result",
        r"^ar\.add_outer_dims_nest\(BA\(\(2,\), 'int32'",
    ),
    ("Empty nests", "accepts", rf"{FILL}None|^nu\.get_outer(_array)?_shape\((\(\)|\{{\}}), "),
    (
        "Bounds of array specs",
        "accepts rejects error result",
        r"^BA\(.*(np\.nan|inf|0\.5|'x'|num_v)",
    ),
    (
        "Unknown dims",
        "accepts result",
        r"^(BA[\w.]*|ar\.\w+arrays\w+|ts\.to_\w*array_spec)\(.*\(None, ",
    ),
    ("Unknown dims", "accepts result", r"^(nu\.(batch|flatten_multi)|co\.expand).*(hidden|dyn)"),
    ("Hashing", "accepts", r"^hash\("),
    ("Predicates", "result", r"^(ts|specs)\.is_bounded\("),
    ("Predicates", "accepts", r"\.is_(discrete|continuous)\((SS|RS)"),
    ("Predicates", "rejects", r"\.is_(discrete|continuous)\((None|\{\}|\[\]|Pair|wrap\(Pair)"),
    ("Kinds of spec are kept", "accepts result", r"^ts\.(add_outer|remove_outer|with_d)\w+\(RS"),
    ("Kinds of spec are kept", "accepts", r"^ts\.with_dtype\((SS|arr|ten)"),
    ("Removing dims", "rejects result", r"^ts\.remove_outer_dims_nest\(.*(\[|, -1\)$)"),
    ("Every leaf is checked", "rejects error", r"^nu\.(get_outer(_array)?_shape|flatten_multi)"),
    ("Every leaf is checked", "rejects", r"nu\.(unstack_nested|stack_nested_arrays)"),
    ("Ragged outer shapes", "result", r"^nu\.get_outer_shape\(ragged"),
    ("No outer dims", "accepts", r"^nu\.flatten_multi_batched_nested_tensors\("),
    ("Named tuples", "result", r"^nu\.prune_extra_keys\(Pair.*Twin"),
    ("Slices", "accepts error", r"^co\.(slice_from|slice_to|squeeze)\("),
    ("Slices", "result", r"^co\.slice_(from|to)\(sparse"),
    ("Placeholders", "accepts", r"^ts\.to_(nest_placeholder\(.*, 's', |placeholder\(.*constant)"),
    ("Other bad input", "rejects error", r"^nu\.where\(tf\.constant\(\[1, 0\]\)"),
    ("Other bad input", "error", r"'variant'|^nu\..*, 3[,)]|_nest\((3|'x'|ten\(2\))[,)]"),
    ("Other bad input", "error", r"^nu\.assert_same_structure\(.*sparse.*expand_composites"),
    ("Files", "error", r"^ts\.(from_pbtxt_file\(scratch\(''|from_packed_proto|to_pbtxt_file\('\.)"),
]
