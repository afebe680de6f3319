import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from deeprl.interfaces import Ends
from deeprl.ops.returns import lambda_returns, n_step_returns, rewards_to_go, trajectory_returns


def ends(marks):
    """. goes on, T terminates, C is cut off, L loses a life."""
    return Ends(*(torch.tensor([[mark in kinds] for mark in marks]) for kinds in ("TL", "TC")))


def column(*values):
    return torch.tensor(values, dtype=torch.float32)[:, None]


@pytest.mark.parametrize(("mark", "target"), [(".", 5.5), ("C", 5.5), ("T", 1), ("L", 1)])
def test_only_termination_stops_the_bootstrap(mark, target):
    assert lambda_returns(column(1), column(5), ends(mark), 0.9, 0.7).item() == pytest.approx(target)


@pytest.mark.parametrize(
    ("marks", "target", "last"), [("...", 2.75, 2), (".T.", 1.5, 1), (".C.", 3.5, 1), ("LC.", 1, 0)]
)
def test_n_step_return_is_discounted_for_the_steps_it_took(marks, target, last):
    rewards, discount, taken = n_step_returns(column(1, 1, 1), ends(marks), 0.5)
    assert (rewards + discount * 8).item() == target
    assert taken.item() == last


def test_rewards_to_go_and_trajectory_returns_stay_inside_an_episode():
    rewards, marks = column(1, 2, 4, 8, 16), ends(".C..T")
    assert rewards_to_go(rewards, marks, 0.5).flatten().tolist() == [2, 2, 12, 16, 16]
    assert trajectory_returns(rewards, marks, 0.5).flatten().tolist() == [2, 2, 12, 12, 12]


@given(st.lists(st.tuples(st.floats(-2, 2), st.floats(-2, 2), st.sampled_from("..TCL")), min_size=1), st.floats(0, 1))
def test_lambda_return_less_the_value_is_the_generalised_advantage(steps, lam):
    rewards, values, marks = zip(*steps, strict=True)
    next_values = [0.5 if mark == "C" else after for mark, after in zip(marks, [*values[1:], 1.0], strict=True)]
    advantage, expected = 0.0, []
    for t in reversed(range(len(steps))):
        error = rewards[t] + 0.9 * next_values[t] * (marks[t] in ".C") - values[t]
        advantage = error + 0.9 * lam * advantage * (marks[t] == ".")
        expected.insert(0, advantage)
    returns = lambda_returns(column(*rewards), column(*next_values), ends(marks), 0.9, lam)
    torch.testing.assert_close(returns - column(*values), column(*expected), atol=1e-4, rtol=0)
