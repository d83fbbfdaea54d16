"""Initialise a PyTorch and a JAX policy from specs alone, with no size written by hand."""

import flax.linen
import jax
import torch

import specnest as sn

observation = {
    "joints": sn.Spec((7,), "float32", -3, 3),
    "gear": sn.Spec((), "int32", 0, 5),
}
action = {"torque": sn.Spec((7,), "float32", -2, 2), "grip": sn.Spec((), "int32", 0, 1)}


def encode(batch):
    return sn.flatten(sn.normalize(batch, observation), observation, one_hot=True)


def decode(vector):
    return sn.denormalize(sn.unflatten(vector, action, one_hot=True), action)


inputs = encode(sn.zero_spec_nest(observation)).size
outputs = sn.flatten(sn.zero_spec_nest(action), action, one_hot=True).size

policy = torch.nn.Sequential(torch.nn.Linear(inputs, outputs), torch.nn.Tanh())
actions = decode(policy(encode(sn.sample_spec_nest(observation, 0, 32, backend="torch"))))
sn.validate(actions, action, outer_dims=32)
actions["torque"].square().mean().backward()
print("PyTorch:", policy[0], "gradient norm", policy[0].weight.grad.norm().item())

layer = flax.linen.Dense(outputs)
parameters = layer.init(jax.random.key(0), encode(sn.zero_spec_nest(observation, backend="jax")))


@jax.jit
def act(parameters, key):
    batch = sn.sample_spec_nest(observation, key, 32)
    return decode(jax.nn.tanh(layer.apply(parameters, encode(batch))))


sn.validate(act(parameters, jax.random.key(1)), action, outer_dims=32)
print("JAX:", jax.tree.map(lambda array: array.shape, parameters))
