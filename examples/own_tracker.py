"""Send the metrics elsewhere, and stop by a rule of your own: python examples/own_tracker.py"""

import json
from pathlib import Path
from typing import Any

import deeprl


def main(steps: int = 200_000) -> Any:
    with Path("metrics.jsonl").open("a") as file:

        def on_metrics(step: int, metrics: dict[str, float]) -> bool:
            print(json.dumps({"step": step, **metrics}), file=file)  # or your tracker's own call
            return metrics.get("eval/return", 0) >= 475

        return deeprl.train(algo="ppo", env="CartPole", steps=steps, eval={"every": 10_000}, on_metrics=on_metrics)


if __name__ == "__main__":
    main()
