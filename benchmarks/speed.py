"""Steps per second while learning, against the peers on the same work: python benchmarks/speed.py [PATTERN...]

The libraries take turns, each in a new process, and the table gives medians over the rounds. Only the works whose
names match a regular expression are run. docs/performance.md says what "the same work" means.
"""

import argparse
import contextlib
import io
import json
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil
from common import HERE, measure, peers_python, print_table, timed
from works import FLOPS, WORKS, Work


def time_ours(settings: list[str], warm_up: int, seconds: float) -> dict[str, float]:
    """The whole of `deeprl.train`, logs included. The job is watched, to time whole iterations after the warm-up."""
    import deeprl
    from deeprl.deep.job import DeepJob

    marks: list[tuple[float, int]] = []
    advance = DeepJob.advance

    def watched(job: DeepJob, until: int) -> Any:
        before = job.updates
        episodes = advance(job, until)
        learning_starts = getattr(job.training.settings, "learning_starts", 0)  # type: ignore[attr-defined]
        if job.updates > before and job.steps >= learning_starts + warm_up:
            marks.append((time.perf_counter(), job.steps))
            job.finished = marks[-1][0] - marks[0][0] >= seconds
        return episodes

    DeepJob.advance = watched  # type: ignore[method-assign,assignment]
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        deeprl.train(*settings, "steps=1e9", "eval.episodes=0", run_dir=folder)
    (start, first), (stop, last) = marks[0], marks[-1]
    return {"speed": (last - first) / (stop - start), "memory": psutil.Process().memory_info().rss}


def limit(work: Work, flops: float, emulation: float, bf16: bool) -> float:
    if work.flops:
        return flops / work.flops
    return 1 / (sum(FLOPS[kind] * count for kind, count in work.passes.items()) / flops + 1 / emulation)


def hardware() -> dict[str, float]:
    """The FLOP/s of a large matrix product, and the emulator's steps per second, on all cores."""
    import numpy as np
    import torch
    from ale_py.vector_env import AtariVectorEnv

    matrix, emulator, actions = torch.randn(2048, 2048), AtariVectorEnv("breakout", 16), np.random.default_rng(0)
    emulator.reset()
    product = min(timed(lambda: matrix @ matrix) for _ in range(5))
    step = statistics.median(timed(lambda: emulator.step(actions.integers(4, size=16))) for _ in range(100))
    return {
        "flops": 2 * 2048**3 / product,
        "emulation": 16 / step,
        "bf16": torch.cpu.get_capabilities().get("avx512_bf16", False),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--ours", help=argparse.SUPPRESS)
    parser.add_argument("--plain", action="store_true", help=argparse.SUPPRESS)  # with --ours: on torch's layers
    arguments = parser.parse_args()
    if arguments.plain:
        from deeprl.networks import sparse

        sparse.suits = lambda model: False
    if arguments.ours:
        print(json.dumps(time_ours(*json.loads(arguments.ours), arguments.seconds)))
        return
    machine, rows = hardware(), []
    os.chdir(HERE)  # where both libraries find simulators.py
    print(f"{machine['flops'] / 1e9:.0f} GFLOP/s in fp32, {machine['emulation']:,.0f} emulator steps/s", flush=True)
    for name, work in WORKS.items():
        if not arguments.patterns or any(re.search(pattern, name) for pattern in arguments.patterns):
            rows += compare(name, work, machine, arguments.rounds, arguments.seconds)
    header = "Work|Peer|Peer's steps/s|Ours|Ratio|By round|With `precision=bf16`|MiB, peer / ours|Share of the limit"
    print_table(header.split("|"), rows)


def our_line(work: Work, more: str, seconds: float) -> list[object]:
    settings = [*work.ours.split(), f"env={work.env}", *more.split()]
    return [sys.executable, __file__, "--ours", json.dumps([settings, work.warm_up]), "--seconds", seconds]


def peer_line(work: Work, python: Path, peer: str, device: str, seconds: float) -> list[object]:
    warm_up = work.warm_up + work.peer.get("learning_starts", 0)
    theirs = {"algo": work.algo, "env": work.env, "peer": work.peer, "warm_up": warm_up, "device": device}
    return [
        python,
        HERE / ("peer.py" if peer.startswith("sb") else f"peer_{peer}.py"),
        peer,
        json.dumps(theirs),
        seconds,
    ]


def _with_compiling(peer: str, measured: dict[str, float]) -> str:
    return f"{peer}, after {measured['first']:.0f} s of compiling" if "first" in measured else peer


def compare(name: str, work: Work, machine: dict[str, float], rounds: int, seconds: float) -> list[list[str]]:
    lines = {"ours": our_line(work, "device=cpu precision=fp32", seconds)}
    lines |= {peer: peer_line(work, peers_python(peer), peer, "cpu", seconds) for peer in work.peers}
    if machine["bf16"] and "NoFrameskip" in work.env:
        lines["bf16"] = our_line(work, "device=cpu precision=bf16", seconds)
    turns = [{who: measure(*line) for who, line in lines.items()} for _ in range(rounds)]
    speed, memory = (
        {who: statistics.median(turn[who][key] for turn in turns) for who in lines} for key in ("speed", "memory")
    )
    share = f"{speed['ours'] / limit(work, **machine):.0%}" if work.passes or work.flops else ""
    rows = [
        [
            *(
                name,
                _with_compiling(peer, turns[0][peer]),
                f"{speed[peer]:,.0f}",
                f"{speed['ours']:,.0f}",
                f"{speed['ours'] / speed[peer]:.2f}",
            ),
            ", ".join(f"{turn['ours']['speed'] / turn[peer]['speed']:.2f}" for turn in turns),
            f"{speed['bf16'] / speed[peer]:.2f}" if "bf16" in speed else "",
            *(f"{memory[peer] / 2**20:.0f} / {memory['ours'] / 2**20:.0f}", share),
        ]
        for peer in work.peers
    ]
    rows = rows or [[name, "none", "", f"{speed['ours']:,.0f}", "", "", "", f"{memory['ours'] / 2**20:.0f}", ""]]
    print(*rows, sep="\n", file=sys.stderr)
    return rows


if __name__ == "__main__":
    main()
