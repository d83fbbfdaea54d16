"""PPO in PyTorch, on a vector environment with a dict observation and a masked, mixed action.

Specs size the network and the buffer, and move, store and shuffle the data. No line walks a nest.
"""

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch.distributions import Categorical, Normal

import specnest as sn

ENVS, STEPS, ROUNDS, EPOCHS, MINIBATCH = 32, 16, 30, 4, 128
DISCOUNT, TRACE_DECAY, CLIP = 0.8, 0.9, 0.2


class Workbench(gymnasium.Env):
    """Steer an arm to a part, and pick that part's tool. A busy tool must not be used."""

    observation_space = spaces.Dict(
        offset=spaces.Box(-2, 2, (2,)), part=spaces.Discrete(3), free=spaces.MultiBinary(3)
    )
    action_space = spaces.Dict(move=spaces.Box(-1, 1, (2,)), tool=spaces.Discrete(3))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.offset, self.steps = self.np_random.uniform(-2, 2, 2).astype(np.float32), 0
        return self.observe(), {}

    def step(self, action):
        assert self.free[action["tool"]] and self.action_space.contains(action)
        self.offset, self.steps = np.clip(self.offset - action["move"] / 2, -2, 2), self.steps + 1
        reward = (action["tool"] == self.part) - np.linalg.norm(self.offset)
        return self.observe(), reward, False, self.steps == STEPS, {}

    def observe(self):
        self.part, busy = self.np_random.integers(3, size=2)
        self.free = np.int8(np.arange(3) != busy)
        return {"offset": self.offset, "part": self.part, "free": self.free}


envs = gymnasium.vector.SyncVectorEnv([Workbench] * ENVS)
observation_spec = sn.freeze(envs.single_observation_space)
action_spec = sn.freeze(envs.single_action_space)
number = sn.Spec((), "float32")
step_spec = sn.freeze(
    {"observation": observation_spec, "action": action_spec, "log_prob": number, "value": number}
)
rollout_spec = sn.freeze({"step": step_spec, "reward": number, "advantage": number})
inputs = sn.FlatLayout(observation_spec, one_hot={"part": True}, normalize=True)
outputs = sn.FlatLayout(action_spec, one_hot=True)


def network(size):
    return torch.nn.Sequential(
        torch.nn.Linear(inputs.size, 64), torch.nn.Tanh(), torch.nn.Linear(64, size)
    )


class Agent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.actor, self.critic = network(outputs.size), network(1)
        self.log_std = torch.nn.Parameter(torch.tensor(-0.5))

    def forward(self, observation, action=None):
        """One step of the policy: a new action, or the given one, and what PPO needs of it."""
        features = inputs.flatten(observation)
        vector = self.actor(features)
        move = Normal(vector[..., outputs.slices["move"]], self.log_std.exp())
        logits = vector[..., outputs.slices["tool"]]
        tool = Categorical(logits=logits.masked_fill(observation["free"] == 0, -torch.inf))
        action = action or {"move": move.sample(), "tool": tool.sample()}
        return {
            "observation": observation,
            "action": action,
            "log_prob": move.log_prob(action["move"]).sum(-1) + tool.log_prob(action["tool"]),
            "value": self.critic(features).squeeze(-1),
        }

    def best_action(self, observation):
        vector = self.actor(inputs.flatten(observation))
        return outputs.unflatten(vector, mask={"tool": observation["free"].bool()})


def as_tensors(observation):
    return sn.convert(observation, observation_spec, backend="torch")


def step_envs(action):
    return envs.step(sn.convert(sn.clip(action, action_spec), action_spec, backend="numpy"))[:2]


@torch.no_grad()
def collect(agent, rollout):
    """Fill the rollout with one episode from each environment."""
    observation, _ = envs.reset()
    for t in range(STEPS):
        step = agent(as_tensors(observation))
        observation, reward = step_envs(step["action"])
        sn.put(rollout["step"], step_spec, t, step)
        sn.put(rollout["reward"], number, t, reward)
    advantage = next_value = 0
    for t in reversed(range(STEPS)):
        value = rollout["step"]["value"][t]
        surprise = rollout["reward"][t] + DISCOUNT * next_value - value
        advantage, next_value = surprise + DISCOUNT * TRACE_DECAY * advantage, value
        rollout["advantage"][t] = advantage


def learn(agent, optimizer, rollout):
    rows = sn.reshape_outer(rollout, rollout_spec, (-1,))
    for _ in range(EPOCHS):
        for index in torch.randperm(STEPS * ENVS).split(MINIBATCH):
            batch = sn.take(rows, rollout_spec, index)
            old, advantage = batch["step"], batch["advantage"]
            new = agent(old["observation"], old["action"])
            value_loss = (new["value"] - old["value"] - advantage).square().mean()
            advantage = (advantage - advantage.mean()) / advantage.std()
            ratio = (new["log_prob"] - old["log_prob"]).exp()
            gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
            optimizer.zero_grad()
            (value_loss / 2 - gain.mean()).backward()
            optimizer.step()


@torch.no_grad()
def evaluate(agent):
    """The mean reward for a step. No policy can reach 2/3: the right tool is busy one time in 3."""
    observation, total = envs.reset(seed=0)[0], 0
    for _ in range(STEPS):
        observation, reward = step_envs(agent.best_action(as_tensors(observation)))
        total += reward.mean()
    return total / STEPS


torch.manual_seed(0)
torch.set_num_threads(1)
agent = Agent()
optimizer = torch.optim.Adam(agent.parameters(), 3e-3)
rollout = sn.zero_spec_nest(rollout_spec, (STEPS, ENVS), backend="torch")

before = evaluate(agent)
for _ in range(ROUNDS):
    collect(agent, rollout)
    learn(agent, optimizer, rollout)
after = evaluate(agent)
print(f"Reward for a step: {before:.2f} before training, {after:.2f} after")
assert before < 0 and after > 0.4, "that takes both good steering and the right tools"
