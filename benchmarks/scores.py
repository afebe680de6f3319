"""What the default settings score: python benchmarks/scores.py [classic] [box2d] [mujoco] [sac]"""

import statistics
import sys

from common import print_table, result, train_all

SUITES = {  # (settings, seeds)
    "classic": [
        *((f"algo={algo} env=CartPole", 5) for algo in ("dqn", "reinforce", "a2c", "ppo")),
        *((f"algo={algo} env=Acrobot", 3) for algo in ("dqn", "a2c", "ppo")),
        *((f"algo={algo} env=Pendulum", 3) for algo in ("ppo", "sac")),
    ],
    "box2d": [(f"algo={algo} env=LunarLander", 3) for algo in ("dqn", "ppo")],
    "mujoco": [(f"algo=ppo env={env}", 3) for env in ("HalfCheetah", "Hopper", "Walker2d")],
    "sac": [("algo=sac env=HalfCheetah target_score=5000 eval.every=0", 1)],
}


def main(suites: list[str]) -> None:
    works = [work for suite in suites for work in SUITES[suite]]
    runs = iter(train_all(f"{settings} seed={seed}" for settings, seeds in works for seed in range(seeds)))
    rows = []
    for settings, seeds in works:
        results = [result(next(runs)) for _ in range(seeds)]
        scores = [one["eval_mean"] for one in results]
        by_seed, slowest = ", ".join(f"{score:.0f}" for score in scores), max(one["seconds"] for one in results)
        rows.append(
            [f"`{settings}`", f"{results[0]['steps']:,}", f"{statistics.mean(scores):.0f}", by_seed, f"{slowest:.0f}"]
        )
    print_table(["Settings", "Steps", "Final evaluation", "By seed, from 0", "Seconds, slowest seed"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or list(SUITES))
