"""Describe a robot's data, sample it, measure it, and find a planted fault."""

import specnest as sn

spec = {
    "observation": {
        "camera": sn.Spec((84, 84, 3), "uint8"),
        "joints": sn.Spec((7,), "float32", minimum=-1, maximum=[1, 1, 1, 2, 2, 2, 3]),
    },
    "gear": sn.Spec((), "int32", minimum=0, maximum=5),
}
print(sn.describe(spec))

batch = sn.sample_spec_nest(spec, seed=0, outer_dims=(32,))
print(f"\nA batch from seed 0, made by the {sn.kernel_info().kernel} kernel")
print("  outer shape:", sn.get_outer_shape(batch, spec))
print("  gear[:8]:   ", batch["gear"][:8])
print("  joints[0]:  ", batch["observation"]["joints"][0].round(2))

shard = sn.sample_spec_nest(spec, seed=0, outer_dims=(4,), start=4)
print("\nRows 4 to 7 alone, as another worker would make them")
print("  gear:       ", shard["gear"])

print("\nZeros")
print("  gear:       ", sn.zero_spec_nest(spec, outer_dims=(8,))["gear"])

print("\nThe batch with one bad value and one misspelt key")
batch["observation"]["joints"][17, 3] = 2.41
batch["gaer"] = batch.pop("gear")
try:
    sn.validate(batch, spec)
except sn.SpecError as error:
    for violation in error.violations:
        print(" ", violation)
