"""Make PyTorch inputs for a policy that TF-Agents saved, with no TensorFlow installed.

python examples/load_policy_spec.py [SAVED_POLICY/policy_specs.pbtxt]
"""

import sys
from pathlib import Path

import specnest as sn

path = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("policy_specs.pbtxt")
observation_spec = sn.load(path)["collect_data_spec"].observation

batch = sn.sample_spec_nest(observation_spec, seed=0, outer_dims=(8,), backend="torch")
blank = sn.zero_spec_nest(observation_spec, backend="torch")
sn.validate(batch, observation_spec)

print(sn.describe(observation_spec))
print("outer shape of the sample:", sn.get_outer_shape(batch, observation_spec))
print("outer shape of the zeros:", sn.get_outer_shape(blank, observation_spec))
