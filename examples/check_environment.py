"""Step a Gymnasium environment with sampled actions, and validate every observation.

Copy it beside your tests and run it with pytest, or run it as a script.
"""

import gymnasium

import specnest as sn


def check_environment(env, *, steps=200, seed=0):
    """Raise `SpecError`, naming the leaf, at the first observation outside the declared space."""
    observations, actions = sn.freeze(env.observation_space), sn.freeze(env.action_space)
    sn.validate(env.reset(seed=seed)[0], observations, outer_dims=())
    for step in range(steps):
        action = sn.sample_spec_nest(actions, seed=seed * steps + step)
        observation, _, terminated, truncated, _ = env.step(action)
        sn.validate(observation, observations, outer_dims=())
        if terminated or truncated:
            sn.validate(env.reset()[0], observations, outer_dims=())


def test_environments():
    for name in ("CartPole-v1", "FrozenLake-v1", "Blackjack-v1", "Pendulum-v1"):
        with gymnasium.make(name) as env:
            check_environment(env)


if __name__ == "__main__":
    test_environments()
    print("every observation is within its space")
