"""Running the real command from a benchmark. Run folders go under runs/benchmarks, where a second call resumes them."""

import csv
import json
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from deeprl.runtime.limits import cores

ROOT = Path(__file__).resolve().parents[1]
RUNS = ROOT / "runs" / "benchmarks"
PICTURES = ROOT / "docs" / "pictures"


def train(settings: str, run_dir: Path | None = None) -> Path:
    run_dir = run_dir or RUNS / re.sub(r"[^\w.=-]+", "_", settings)
    line = [sys.executable, ROOT / "train.py", *settings.split(), f"run_dir={run_dir}"]
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
    return run_dir


def train_all(settings: Iterable[str], parallel: int | None = None) -> list[Path]:
    """One run on each core."""
    with ThreadPoolExecutor(parallel or cores()) as pool:
        return list(pool.map(train, [f"{one} threads=1" for one in settings]))


def result(run_dir: Path) -> dict[str, Any]:
    return dict(json.loads((run_dir / "result.json").read_text()))


def episodes(run_dir: Path) -> np.ndarray:
    """The columns step and return."""
    with (run_dir / "episodes.csv").open() as file:
        return np.array([(row["step"], row["return"]) for row in csv.DictReader(file)], float).T


def binned(steps: np.ndarray, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The mean between each two edges, with empty bins filled in from their neighbours."""
    counts, sums = np.histogram(steps, edges)[0], np.histogram(steps, edges, weights=values)[0]
    return np.interp(edges[1:], edges[1:][counts > 0], sums[counts > 0] / counts[counts > 0])


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
