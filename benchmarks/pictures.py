"""The pictures in the docs: python benchmarks/pictures.py [variance] [ablation] [tabular]"""

import contextlib
import io
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
from common import PICTURES, RUNS, episodes, print_table, result
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import deeprl
from deeprl.analysis.estimates import binned

# Each adds one reduction to the one before.
REDUCTIONS = {
    "whole trajectory": "algo.returns=trajectory algo.gamma=1 algo.baseline=none",
    "reward-to-go": "algo.returns=to_go algo.gamma=1 algo.baseline=none",
    "+ discount 0.99": "algo.returns=to_go algo.gamma=0.99 algo.baseline=none",
    "+ average baseline": "algo.returns=to_go algo.gamma=0.99 algo.baseline=average",
    "+ value baseline instead": "algo.returns=to_go algo.gamma=0.99 algo.baseline=value algo.baseline_lr=0.01",
}
UNAIDED = (
    "algo=reinforce env=CartPole algo.normalize_advantages=false algo.normalize_rewards=false "
    "algo.log_gradient_variance=true"
)
ABLATIONS = {
    "with both": "",
    "no target network": "algo.target_network=false",
    "no replay": "algo.replay=false",
}
EXPLORATIONS = ["greedy", "epsilon_greedy", "decaying_epsilon", "noise", "decaying_noise"]


def train(settings: str) -> Path:
    """In this process, as these runs are shorter than a command's start."""
    folder = RUNS / "pictures" / settings.replace("algo.", "").replace("/", "_")
    with contextlib.redirect_stdout(io.StringIO()):
        return deeprl.train(*settings.split(), run_dir=folder).dir


def scalars(run: Path, tag: str) -> np.ndarray:
    return np.array([(event.step, event.value) for event in EventAccumulator(str(run)).Reload().Scalars(tag)]).T


def band(axes: Any, edges: np.ndarray, curves: list[np.ndarray], label: str) -> None:
    """The mean over seeds, and their range."""
    means = np.array([binned(*curve, edges) for curve in curves])
    axes.plot(edges[1:], means.mean(0), label=label)
    axes.fill_between(edges[1:], means.min(0), means.max(0), alpha=0.12)
    axes.set_xlabel("step")


def variance(steps: int = 60_000, seeds: int = 3) -> None:
    figure, edges, rows = Figure((10, 3.6), layout="constrained"), np.linspace(0, steps, 13), []
    returns, variances = figure.subplots(1, 2)
    for label, settings in REDUCTIONS.items():
        runs = [train(f"{UNAIDED} {settings} steps={steps} seed={seed}") for seed in range(seeds)]
        band(returns, edges, [episodes(run) for run in runs], label)
        logged = [scalars(run, "policy/gradient_variance") for run in runs]
        band(variances, edges, logged, label)
        last = [np.mean(score[step > 0.75 * steps]) for step, score in map(episodes, runs)]
        rows.append([label, f"{np.median(np.concatenate(logged, 1)[1]):.1e}", ", ".join(f"{one:.0f}" for one in last)])
    returns.set(ylabel="training return")
    variances.set(ylabel="variance of the gradient", yscale="log")
    returns.legend(fontsize=8)
    figure.savefig(PICTURES / "variance.png", dpi=90)
    print_table(["Estimator", "Median variance", "Return in the last quarter, by seed"], rows)


def ablation(steps: int = 100_000, seeds: int = 3) -> None:
    figure, edges, rows = Figure((10, 3.6), layout="constrained"), np.linspace(0, steps, 21), []
    returns, values = figure.subplots(1, 2)
    for label, settings in ABLATIONS.items():
        runs = [train(f"algo=dqn_classic env=CartPole {settings} steps={steps} seed={seed}") for seed in range(seeds)]
        band(returns, edges, [episodes(run) for run in runs], label)
        band(values, edges, [scalars(run, "value/estimate") for run in runs], label)
        rows.append([label, ", ".join(f"{result(run)['eval_mean']:.0f}" for run in runs)])
    returns.set(ylabel="training return")
    values.set(ylabel="Q-value of the actions taken", yscale="symlog")
    values.axhline(100, color="black", linestyle=":")
    returns.legend(fontsize=8)
    figure.savefig(PICTURES / "ablation.png", dpi=90)
    print_table(["DQN", "Final evaluation, by seed"], rows)


def tabular(seeds: int = 3) -> None:
    for name, settings in {
        "grid": "algo=policy_evaluation env=GridWorld",
        "lake": "algo=value_iteration env=FrozenLake8x8",
        "blackjack": "algo=mc_control env=Blackjack",
        "cliff-q": "algo=q_learning env=CliffWalking algo.exploration=epsilon_greedy",
        "cliff-sarsa": "algo=sarsa env=CliffWalking algo.exploration=epsilon_greedy",
        "bandit": "algo=bandit",
    }.items():
        shutil.copy(train(settings) / "values.png", PICTURES / f"{name}.png")
    figure, edges = Figure((10, 3.4), layout="constrained"), np.linspace(0, 2_000_000, 41)
    wins, errors = figure.subplots(1, 2)
    for exploration in EXPLORATIONS:
        runs = [
            train(f"algo=q_learning env=FrozenLake algo.exploration={exploration} seed={seed}") for seed in range(seeds)
        ]
        band(wins, edges, [episodes(run) for run in runs], exploration)
        band(errors, edges, [scalars(run, "value/rms_error") for run in runs], exploration)
    wins.set(ylabel="share of training episodes won")
    errors.set(ylabel="distance from the exact values", yscale="log")
    errors.legend(fontsize=8)
    figure.savefig(PICTURES / "exploration.png", dpi=90)


if __name__ == "__main__":
    PICTURES.mkdir(exist_ok=True)
    for picture in sys.argv[1:] or ["variance", "ablation", "tabular"]:
        {"variance": variance, "ablation": ablation, "tabular": tabular}[picture]()
