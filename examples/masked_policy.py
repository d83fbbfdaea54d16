"""A random policy that makes only legal moves plays Connect Four to its end."""

import numpy as np
import pettingzoo

import specnest as sn

env = pettingzoo.make("aec", "classic/connect_four-v3")
env.reset(seed=0)
generator, moves, rewards = np.random.default_rng(0), 0, {}

for agent in env.agent_iter():
    observation, rewards[agent], terminated, truncated, _ = env.last()
    sn.validate(observation, env.observation_space(agent))
    if terminated or truncated:
        env.step(None)
        continue
    legal = observation["action_mask"]
    action = sn.sample_spec_nest(env.action_space(agent), generator, mask=legal)
    assert legal[action]
    env.step(action)
    moves += 1

print(f"The game ended after {moves} moves: {rewards}")
