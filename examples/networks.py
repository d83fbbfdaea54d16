"""Initialise a PyTorch and a JAX policy from specs alone, with no size written by hand."""

import flax.linen
import jax
import torch

import specnest as sn

observation = {
    "joints": sn.Spec((7,), "float32", -3, 3),
    "gear": sn.Spec((), "int32", 0, 5),
    "camera": sn.Spec((8, 8), "uint8"),
}
action = {"torque": sn.Spec((7,), "float32", -2, 2), "grip": sn.Spec((), "int32", 0, 1)}

inputs = sn.FlatLayout(observation, one_hot={"gear": True}, normalize=True)
outputs = sn.FlatLayout(action, one_hot=True, normalize=True)

policy = torch.nn.Sequential(torch.nn.Linear(inputs.size, outputs.size), torch.nn.Tanh())
batch = sn.sample_spec_nest(observation, 0, 32, backend="torch")
actions = outputs.unflatten(policy(inputs.flatten(batch)))
sn.validate(actions, action, outer_dims=32)
actions["torque"].square().mean().backward()
print("PyTorch:", policy[0], "gradient norm", policy[0].weight.grad.norm().item())

layer = flax.linen.Dense(outputs.size)
parameters = layer.init(jax.random.key(0), jax.numpy.zeros(inputs.size))


@jax.jit
def act(parameters, key):
    batch = sn.sample_spec_nest(observation, key, 32)
    return outputs.unflatten(jax.nn.tanh(layer.apply(parameters, inputs.flatten(batch))))


sn.validate(act(parameters, jax.random.key(1)), action, outer_dims=32)
print("JAX:", jax.tree.map(lambda array: array.shape, parameters))
