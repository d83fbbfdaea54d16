"""Each JAX device makes its own shard of one batch, with no communication."""

import jax
import numpy as np

import specnest as sn

jax.config.update("jax_num_cpu_devices", 4)  # stand-ins, on a machine without accelerators

spec = {"image": sn.Spec((8, 8), "uint8"), "label": sn.Spec((), "int32", 0, 9)}
rows = 4 * jax.device_count()
mesh = jax.make_mesh((jax.device_count(),), ("data",))
sharding = jax.NamedSharding(mesh, jax.P("data"))

batch = sn.sample_spec_nest(spec, jax.random.key(7), (rows,), device=sharding)
for shard in batch["label"].addressable_shards:
    print(shard.device, shard.data)

whole = sn.sample_spec_nest(spec, 7, (rows,))
assert all(np.array_equal(batch[key], whole[key]) for key in spec)
print("Together they are the batch that NumPy makes in one piece.")
