"""One jitted JAX loop acts, fills a replay buffer, keeps statistics, and learns from replayed rows.

It fits a model that predicts a cart's next observation. No line walks a nest of data.
"""

import jax
import jax.numpy as jnp

import specnest as sn

ENVS, CAPACITY, MINIBATCH, STEPS = 16, 1024, 64, 1000

observation_spec = {
    "position": sn.Spec((2,), "float32", 900, 1100),  # far from 0, so it must be standardized
    "velocity": sn.Spec((2,), "float32", -5, 5),
}
action_spec = {"force": sn.Spec((2,), "float32", -1, 1), "brake": sn.Spec((), "int32", 0, 1)}
cause_spec = {"observation": observation_spec, "action": action_spec}
transition_spec = sn.freeze({"cause": cause_spec, "effect": observation_spec})
inputs, outputs = sn.FlatLayout(cause_spec, one_hot=True), sn.FlatLayout(observation_spec)


def step_carts(observation, action):
    velocity = 0.8 * observation["velocity"] + action["force"] - 0.5 * action["brake"][:, None]
    position = 0.98 * observation["position"] + 20 + velocity
    return sn.clip({"position": position, "velocity": velocity}, observation_spec)


def loss_of(weights, batch):
    errors = inputs.flatten(batch["cause"]) @ weights - outputs.flatten(batch["effect"])
    return jnp.square(errors).mean()


def step(state, t):
    observation, buffer, summary, weights = state
    action_key, replay_key = jax.random.split(jax.random.fold_in(jax.random.key(0), t))

    action = sn.sample_spec_nest(action_spec, action_key, (ENVS,))
    effect = step_carts(observation, action)
    rows = {"cause": {"observation": observation, "action": action}, "effect": effect}
    buffer = sn.put(buffer, transition_spec, (t * ENVS + jnp.arange(ENVS)) % CAPACITY, rows)
    summary += sn.summarize(rows, transition_spec)

    index = jax.random.randint(replay_key, (MINIBATCH,), 0, jnp.minimum((t + 1) * ENVS, CAPACITY))
    batch = summary.standardize(sn.take(buffer, transition_spec, index))
    loss, gradient = jax.value_and_grad(loss_of)(weights, batch)
    return (effect, buffer, summary, weights - 0.1 * gradient), loss


@jax.jit
def train(key):
    observation = sn.sample_spec_nest(observation_spec, key, (ENVS,))
    buffer = sn.zero_spec_nest(transition_spec, (CAPACITY,), backend="jax")
    nothing_yet = sn.summarize(sn.take(buffer, transition_spec, slice(0)), transition_spec)
    weights = jnp.zeros((inputs.size, outputs.size))
    return jax.lax.scan(step, (observation, buffer, nothing_yet, weights), jnp.arange(STEPS))


(_, buffer, summary, _), losses = train(jax.random.key(1))
sn.validate(buffer, transition_spec)
print(f"Loss: {losses[0]:.3f} at first, {losses[-1]:.5f} at last")
print("Mean position:", summary.mean["effect"]["position"])
assert losses[-1] < losses[0] / 100 and summary.count["cause"]["action"]["brake"] == STEPS * ENVS
