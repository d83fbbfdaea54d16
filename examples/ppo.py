"""PPO in PyTorch, for agents that share a policy, have masked and mixed actions, and may leave.

Specs size the network and the buffer, and move, scale and shuffle the data. No line walks a nest.
"""

import io

import torch
from torch.distributions import Categorical, Normal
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
from specnest.interop.torch import RunningNormalizer

ROUNDS, EPOCHS, MINIBATCHES = 24, 4, 4
DISCOUNT, TRACE_DECAY, CLIP = 0.8, 0.9, 0.2

# The normalizer scales the floats, so the layout must not scale them again.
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


def network(size):
    return torch.nn.Sequential(
        torch.nn.Linear(inputs.size, 64), torch.nn.Tanh(), torch.nn.Linear(64, size)
    )


class Agent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.normalizer = RunningNormalizer(observation_spec, clip=5)
        self.actor, self.critic = network(outputs.size), network(1)
        self.log_std = torch.nn.Parameter(torch.tensor(-0.5))

    def observe(self, observation, present):
        """The network's input, and the legal tools. The zeros of absent agents do not count."""
        observation = sn.convert(observation, observation_spec, backend="torch")
        present = torch.as_tensor(present)
        features = inputs.flatten(self.normalizer(observation, mask=present))
        return features, observation["free"].bool() | ~present[..., None]

    def forward(self, features, legal, action=None):
        """A new action, or the given one, and what PPO needs of it."""
        heads = outputs.split(self.actor(features), mask={"tools": legal})
        move, tools = Normal(heads["move"], self.log_std.exp()), Categorical(logits=heads["tools"])
        action = action or {"move": move.sample(), "tools": tools.sample()}
        log_prob = move.log_prob(action["move"]).sum(-1) + tools.log_prob(action["tools"]).sum(-1)
        return {"action": action, "log_prob": log_prob, "value": self.critic(features)[..., 0]}


@torch.no_grad()
def collect(agent, seed):
    """One episode of each game."""
    rollout = sn.zero_spec_nest(rollout_spec, (STEPS, len(AGENTS), GAMES), backend="torch")
    observation, present = reset_games(seed)
    for t in range(STEPS):
        features, legal = agent.observe(observation, present)
        step = agent(features, legal)
        observation, present, reward, acted = step_games(step["action"])
        step |= {"features": features, "legal": legal, "reward": reward, "acted": acted}
        sn.put(rollout, rollout_spec, t, step, partial=True)
    advantage = next_value = 0
    for t in reversed(range(STEPS)):
        value = rollout["value"][t] * rollout["acted"][t]  # nothing comes after an agent has left
        surprise = rollout["reward"][t] + DISCOUNT * next_value - value
        advantage, next_value = surprise + DISCOUNT * TRACE_DECAY * advantage, value
        rollout["advantage"][t] = advantage
    return rollout


def learn(agent, optimizer, rollout):
    rows = sn.take(rollout, rollout_spec, rollout["acted"])
    for _ in range(EPOCHS):
        for index in torch.randperm(len(rows["acted"])).chunk(MINIBATCHES):
            old = sn.take(rows, rollout_spec, index)
            new = agent(old["features"], old["legal"], old["action"])
            value_loss = (new["value"] - old["value"] - old["advantage"]).square().mean()
            advantage = (old["advantage"] - old["advantage"].mean()) / old["advantage"].std()
            ratio = (new["log_prob"] - old["log_prob"]).exp()
            gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
            optimizer.zero_grad()
            (value_loss / 2 - gain.mean()).backward()
            optimizer.step()


def start():
    agent = Agent()
    return agent, torch.optim.Adam(agent.parameters(), 5e-3)


def train(agent, optimizer, rounds):
    """Each round's mean return. A round is seeded by its number, so a run can be taken up again."""
    returns = []
    for seed in rounds:
        torch.manual_seed(seed)
        rollout = collect(agent, seed)
        learn(agent, optimizer, rollout)
        returns.append(rollout["reward"].sum(0).mean().item())
    return returns


def save(agent, optimizer, file):
    state = {"agent": agent.state_dict(), "optimizer": optimizer.state_dict()}
    torch.save(state | {"inputs": inputs.to_json(), "outputs": outputs.to_json()}, file)


def resume(file):
    state, (agent, optimizer) = torch.load(file, weights_only=True), start()
    changes = sn.diff(sn.FlatLayout.from_json(state["inputs"]), inputs)
    changes = changes or sn.diff(sn.FlatLayout.from_json(state["outputs"]), outputs)
    if changes:
        raise ValueError(f"the checkpoint was trained on other vectors:\n{changes}")
    agent.load_state_dict(state["agent"])
    optimizer.load_state_dict(state["optimizer"])
    return agent, optimizer


torch.manual_seed(0)
torch.set_num_threads(1)
agent, optimizer = start()
returns = train(agent, optimizer, range(ROUNDS - 2))
checkpoint = io.BytesIO()
save(agent, optimizer, checkpoint)
returns += train(agent, optimizer, range(ROUNDS - 2, ROUNDS))
print(f"Return: {returns[0]:.1f} in the first round, {returns[-1]:.1f} in the last")
assert returns[0] < 6 and returns[-1] > 18, "that takes both good steering and the right tools"

checkpoint.seek(0)
resumed, optimizer = resume(checkpoint)
assert train(resumed, optimizer, range(ROUNDS - 2, ROUNDS)) == returns[-2:]
torch.testing.assert_close(resumed.state_dict(), agent.state_dict(), rtol=0, atol=0)
print("Resumed from a checkpoint, it has the same weights and statistics.")
