"""TensorBoard's event file. Records are written as they come: no thread, and a full disk shows at once."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from deeprl.settings import flatten
from deeprl.training.files import writing

HEADLINES = ("episode/return_last_20", "eval/return", "speed/steps_per_second")


class Dashboard:
    def __init__(self, run_dir: Path, step: int) -> None:
        """Hides what an earlier process logged after `step`."""
        self.path = run_dir / f"events.out.tfevents.{time.time():.6f}.deeprl"  # read in the order of their names
        start = Event(step=step + 1, session_log=SessionLog(status=SessionLog.START))
        self._write(Event(file_version="brain.Event:2"), start)

    def scalars(self, step: int, metrics: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in metrics.items()]
        self._write(Event(step=step, summary=Summary(value=values)))

    def settings(self, step: int, config: Mapping[str, Any]) -> None:
        """As text, and in the HParams tab."""
        indented = "".join(f"    {line}\n" for line in yaml.safe_dump(dict(config), sort_keys=False).splitlines())
        flat = {name: one if isinstance(one, int | float) else str(one) for name, one in flatten(config).items()}
        _, session, _ = summary.hparams(flat, dict.fromkeys(HEADLINES, 0))
        text = summary.text("settings", indented)
        self._write(Event(step=step, summary=text), Event(step=step, summary=session))

    def _write(self, *events: Event) -> None:
        with writing(self.path), self.path.open("ab") as file:
            for event in events:
                event.wall_time = time.time()
                RecordWriter(file).write(event.SerializeToString())
