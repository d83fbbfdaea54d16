"""ppo.py in JAX. Each step of the policy is one jitted call, and a round's update is one `scan`."""

import jax
import jax.numpy as jnp
import optax
from flax import linen
from workshop import (
    AGENTS,
    GAMES,
    STEPS,
    action_spec,
    flag,
    number,
    observation_spec,
    reset_games,
    step_games,
)

import specnest as sn

ROUNDS, EPOCHS, MINIBATCHES = 24, 4, 4
DISCOUNT, TRACE_DECAY, CLIP, STD = 0.8, 0.9, 0.2, 0.5
ROWS = STEPS * len(AGENTS) * GAMES

# The summary scales the floats, so the layout must not scale them again.
inputs = sn.FlatLayout(observation_spec, one_hot={"part": True})
outputs = sn.FlatLayout(action_spec, one_hot=True)
rollout_spec = sn.freeze(
    {
        "features": inputs.flat_spec,
        "legal": sn.Spec((5,), "bool"),
        "action": action_spec,
        "acted": flag,
        **dict.fromkeys(["log_prob", "value", "reward", "advantage"], number),
    }
)
optimizer = optax.adam(5e-3)


class Agent(linen.Module):
    @linen.compact
    def __call__(self, features, legal):
        def network(size):
            return linen.Dense(size)(jnp.tanh(linen.Dense(64)(features)))

        return outputs.split(network(outputs.size), mask={"tools": legal}), network(1)[..., 0]


def log_prob_of(action, heads):
    move = jax.scipy.stats.norm.logpdf(action["move"], heads["move"], STD)
    tools = jnp.take_along_axis(jax.nn.log_softmax(heads["tools"]), action["tools"][..., None], -1)
    return move.sum(-1) + tools.sum((-2, -1))


@jax.jit
def act(weights, summary, observation, present, key):
    """The summary with this step in it, and the step. The zeros of absent agents do not count."""
    summary += sn.summarize(observation, observation_spec, mask=present)
    features = inputs.flatten(summary.standardize(observation, clip=5))
    legal = (observation["free"] == 1) | ~present[..., None]
    heads, value = Agent().apply(weights, features, legal)
    move_key, tools_key = jax.random.split(key)
    action = {
        "move": heads["move"] + STD * jax.random.normal(move_key, heads["move"].shape),
        "tools": jax.random.categorical(tools_key, heads["tools"]),
    }
    step = {"features": features, "legal": legal, "action": action, "value": value}
    return summary, step | {"log_prob": log_prob_of(action, heads)}


def collect(weights, summary, seed):
    """One episode of each game. The games run on the host, so the buffer is NumPy's."""
    rollout = sn.zero_spec_nest(rollout_spec, (STEPS, len(AGENTS), GAMES))
    observation, present = reset_games(seed)
    for t in range(STEPS):
        key = jax.random.key(seed * STEPS + t)
        summary, step = act(weights, summary, observation, present, key)
        step = jax.device_get(step)
        observation, present, reward, acted = step_games(step["action"])
        sn.put(rollout, rollout_spec, t, step | {"reward": reward, "acted": acted}, partial=True)
    advantage = next_value = 0
    for t in reversed(range(STEPS)):
        value = rollout["value"][t] * rollout["acted"][t]  # nothing comes after an agent has left
        surprise = rollout["reward"][t] + DISCOUNT * next_value - value
        advantage, next_value = surprise + DISCOUNT * TRACE_DECAY * advantage, value
        rollout["advantage"][t] = advantage
    return summary, rollout


def loss_of(weights, old):
    heads, value = Agent().apply(weights, old["features"], old["legal"])
    advantage = jax.nn.standardize(old["advantage"], where=old["acted"])
    ratio = jnp.exp(log_prob_of(old["action"], heads) - old["log_prob"])
    gain = jnp.minimum(ratio * advantage, ratio.clip(1 - CLIP, 1 + CLIP) * advantage)
    value_loss = jnp.square(value - old["value"] - old["advantage"])
    return (value_loss / 2 - gain).mean(where=old["acted"])


@jax.jit
def learn(weights, state, rollout, key):
    rows = sn.reshape_outer(rollout, rollout_spec, (ROWS,))

    def update(carry, index):
        weights, state = carry
        gradient = jax.grad(loss_of)(weights, sn.take(rows, rollout_spec, index))
        steps, state = optimizer.update(gradient, state)
        return (optax.apply_updates(weights, steps), state), None

    orders = jax.vmap(lambda key: jax.random.permutation(key, ROWS))(jax.random.split(key, EPOCHS))
    return jax.lax.scan(update, (weights, state), orders.reshape(EPOCHS * MINIBATCHES, -1))[0]


@jax.jit
def start(key):
    weights = Agent().init(key, jnp.zeros(inputs.size), jnp.ones(5, bool))
    nothing = sn.zero_spec_nest(observation_spec, (0,), backend="jax")
    return weights, optimizer.init(weights), sn.summarize(nothing, observation_spec)


weights, state, summary = start(jax.random.key(0))
returns = []
for seed in range(ROUNDS):
    summary, rollout = collect(weights, summary, seed)
    weights, state = learn(weights, state, rollout, jax.random.key(seed))
    returns.append(rollout["reward"].sum(0).mean())
print(f"Return: {returns[0]:.1f} in the first round, {returns[-1]:.1f} in the last")
assert returns[0] < 6 and returns[-1] > 18, "that takes both good steering and the right tools"
