"""Worker processes fill one replay buffer in shared memory, each from a vector environment."""

import multiprocessing

import gymnasium

import specnest as sn

WORKERS, STEPS, ENVS = 2, 50, 4


def collect(worker, buffer, spec):
    envs = gymnasium.make_vec("CartPole-v1", ENVS, vectorization_mode="sync")
    observation, _ = envs.reset(seed=worker * ENVS)
    for step in range(STEPS):
        row = worker * STEPS + step
        action = sn.sample_spec_nest(spec["action"], seed=0, outer_dims=(ENVS,), start=row * ENVS)
        following, reward, *_ = envs.step(action)
        sn.put(buffer, spec, row, {"observation": observation, "action": action, "reward": reward})
        observation = following


if __name__ == "__main__":
    env = gymnasium.make("CartPole-v1")
    spec = {
        "observation": env.observation_space,
        "action": env.action_space,
        "reward": sn.Spec((), "float32", 0, 1),
    }
    buffer = sn.allocate(spec, (WORKERS * STEPS, ENVS), shared=True)
    with multiprocessing.get_context("spawn").Pool(WORKERS) as pool:
        pool.starmap(collect, [(worker, buffer, spec) for worker in range(WORKERS)])

    sn.validate(buffer, spec)
    assert buffer["observation"].any(axis=-1).all(), "every row was written"
    print(f"Filled {sn.get_outer_shape(buffer, spec)}; total reward {buffer['reward'].sum()}")
