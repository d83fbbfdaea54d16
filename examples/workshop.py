"""A small PettingZoo game in which agents leave, and a way to play many at once.

ppo.py and jax_ppo.py learn it. Run alone, this file checks it against PettingZoo's own test.
"""

from operator import itemgetter

import numpy as np
import pettingzoo
from gymnasium import spaces

import specnest as sn

AGENTS, GAMES, STEPS = ["ada", "bo", "cy"], 16, 16

OBSERVATION = spaces.Dict(
    arm=spaces.Box(900, 1100, (2,)),  # in millimetres, so it must be standardized
    part=spaces.MultiDiscrete([2, 3]),
    free=spaces.MultiBinary(2 + 3),  # the action mask, with a flag for each tool
)
ACTION = spaces.Dict(move=spaces.Box(-1, 1, (2,)), tools=spaces.MultiDiscrete([2, 3]))


class Workshop(pettingzoo.ParallelEnv):
    """Each robot steers its arm to the middle, and picks the two tools that its part needs.

    One tool is busy at each step. A robot that has chosen no right tool three times leaves.
    """

    metadata = {"name": "workshop_v0"}  # noqa: RUF012
    possible_agents = AGENTS

    def observation_space(self, agent):
        return OBSERVATION

    def action_space(self, agent):
        return ACTION

    def reset(self, seed=None, options=None):
        self.random, self.agents, self.steps = np.random.default_rng(seed), list(AGENTS), 0
        self.seen, self.misses = {}, dict.fromkeys(AGENTS, 0)
        for agent in AGENTS:
            self.deal(agent, self.random.uniform(900, 1100, 2))
        return dict(self.seen), {agent: {} for agent in AGENTS}

    def deal(self, agent, arm):
        legal = np.int8(np.arange(5) != self.random.integers(5))
        part = self.random.integers([2, 3])
        self.seen[agent] = {"arm": np.float32(arm), "part": part, "free": legal}

    def step(self, actions):
        self.steps += 1
        seen, rewards, gone, late, infos = {}, {}, {}, {}, {}
        for agent in self.agents:
            action, before = actions[agent], self.seen[agent]
            is_free = before["free"][action["tools"] + [0, 2]]
            right = np.mean((action["tools"] == before["part"]) * is_free)
            arm = np.clip(before["arm"] + 25 * action["move"], 900, 1100)
            self.deal(agent, arm)
            self.misses[agent] += right == 0
            seen[agent], infos[agent] = self.seen[agent], {}
            rewards[agent] = float(1 + right - abs(arm - 1000).mean() / 50)
            gone[agent], late[agent] = bool(self.misses[agent] == 3), self.steps == STEPS
        self.agents = [agent for agent in self.agents if not gone[agent] and not late[agent]]
        return seen, rewards, gone, late, infos


observation_spec, action_spec = sn.freeze(OBSERVATION), sn.freeze(ACTION)
number, flag = sn.Spec((), "float32"), sn.Spec((), "bool")
games = [Workshop() for _ in range(GAMES)]
by_name, by_path = itemgetter(*AGENTS), itemgetter(*zip(AGENTS))  # a path is a tuple of keys


def as_rows(dicts, spec):
    """From each game's dict of agents to one batch of (agents, games), and who was there."""
    batch, present = sn.pad(dicts, dict.fromkeys(AGENTS, sn.OptionalSpec(spec)))
    return sn.stack(by_name(batch), spec), sn.stack(by_path(present), flag)


def reset_games(seed):
    seen = [game.reset(seed=seed * GAMES + i)[0] for i, game in enumerate(games)]
    return as_rows(seen, observation_spec)


def step_games(action):
    """The next observation and who has one; the reward, and who acted."""
    action = sn.convert(sn.clip(action, action_spec), action_spec, backend="numpy")
    teams = dict(zip(AGENTS, sn.unstack(action, action_spec), strict=True))
    moves = sn.unstack(teams, dict.fromkeys(AGENTS, action_spec))
    seen, rewards, *_ = zip(*map(Workshop.step, games, moves), strict=True)
    return *as_rows(seen, observation_spec), *as_rows(rewards, number)


if __name__ == "__main__":
    from pettingzoo.test import parallel_api_test

    parallel_api_test(Workshop(), num_cycles=STEPS)
