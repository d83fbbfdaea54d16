"""Follow a robot's data from its spec to a batch, a network, a fault and statistics."""

import numpy as np

import specnest as sn

observation = {
    "camera": sn.Spec((84, 84, 3), "uint8"),
    "joints": sn.Spec((3,), "float32", minimum=-1, maximum=[1, 2, 3]),
    "task": sn.TextSpec(min_length=3, max_length=5, alphabet="<>^v"),
}
action = {"grip": sn.Spec((), "int32", 0, 2), "torque": sn.Spec((3,), "float32", -5, 5)}
spec = {"observation": observation, "action": action}
print("The spec of a robot's step")
print(sn.describe(spec))

legal = {"action": {"grip": np.array([True, False, True])}}
batch = sn.sample_spec_nest(spec, seed=0, outer_dims=32, mask=legal)
print("\nSample 32 steps, never choosing grip 1")
print("  grip:", batch["action"]["grip"][:8], " task:", batch["observation"]["task"][:3])

buffer = sn.allocate(spec, 1000)
sn.put(buffer, spec, slice(32), batch)
minibatch = sn.take(buffer, spec, [3, 1, 4, 15])
print("Put them in a buffer of 1,000, and take four")
print("  outer shape:", sn.get_outer_shape(minibatch, spec))

layout = sn.FlatLayout(action, one_hot=True, normalize=True)
print("Flatten an action for a network")
print(" ", layout.flatten(minibatch["action"])[0].round(2))

print("Summarise the joints")
joints = sn.summarize(batch["observation"]["joints"], observation["joints"])
print("  mean:", joints.mean.round(2), " std:", joints.std.round(2))

print("Validate the batch, with three mistakes planted")
batch["observation"]["joints"][17, 1] = 2.41
batch["observation"]["camera"] = batch["observation"]["camera"].transpose(0, 3, 1, 2)
batch["observation"]["task"][5] = "left"
try:
    sn.validate(batch, spec)
except sn.SpecError as error:
    for violation in error.violations:
        print(" ", violation)
