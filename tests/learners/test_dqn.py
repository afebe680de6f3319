import pytest
import torch
from helpers import advance, composed, job_of
from torch import nn

from deeprl import user_code


class Normalized(nn.Sequential):
    def __init__(self, shape):
        super().__init__(nn.Linear(*shape, 4), nn.BatchNorm1d(4))


@pytest.mark.parametrize(("train_every", "gradient_steps"), [(4, 1), (50, 3)])
def test_updates_and_target_copies_do_not_depend_on_the_number_of_environments(train_every, gradient_steps):
    periods = [f"algo.train_every={train_every}", f"algo.gradient_steps={gradient_steps}", "algo.target_period=30"]
    histories = []
    for copies in 1, 7, 64:
        with job_of("algo=dqn", "env=CartPole", f"env.num_envs={copies}", "algo.learning_starts=448", *periods) as job:
            history, descent, learner = [], job.core.descents[0], job.core.learner

            def step(batches, history=history, learner=learner, step=descent.step):
                history.append(int(learner.target_copies))
                return step(batches)

            descent.step = step
            advance(job, 896)
            histories.append(history)
    expected = [
        (448 + train_every * (1 + update // gradient_steps)) // 30
        for update in range(448 // train_every * gradient_steps)
    ]
    assert histories == [expected] * 3


def test_the_target_holds_still_and_then_follows_with_its_buffers():
    settings = ["algo=dqn", "env=CartPole", "env.num_envs=1", "algo.learning_starts=10", "algo.target_period=100"]
    with job_of(*settings, **{"network._target_": user_code.name_of(Normalized)}) as job:
        online, target = (one.torso.state_dict() for one in (job.core.learner.policy, job.core.learner.target))
        first = {name: tensor.clone() for name, tensor in online.items()}
        advance(job, 99)
        torch.testing.assert_close(target, first)
        assert not any(torch.equal(online[name], first[name]) for name in first)
        advance(job, 100)
        torch.testing.assert_close(target, online)


def test_the_classic_baseline_is_the_cited_one():
    settings = composed("algo=dqn_classic", "env=Breakout")
    cited = {
        "n_step": 1,
        "batch_size": 32,
        "train_every": 4,
        "gradient_steps": 1,
        "optimizer": "adam",
        "dueling": False,
    }
    assert cited.items() <= settings.algo.items()
    assert (settings.network["name"], settings.network["layer_norm"], settings.steps) == ("nature", False, 10_000_000)
