"""The one loop. It runs any `Job`, and gives it stopping rules, progress, logs and checkpoints."""

import contextlib
import platform
import statistics
from collections.abc import Callable, Mapping
from importlib import metadata
from time import monotonic
from typing import Any

import numpy as np

from deeprl.errors import UserError
from deeprl.interfaces import Evaluation, Job, OnMetrics, State
from deeprl.runtime.streams import own_globals
from deeprl.settings import Settings
from deeprl.stop_signals import StopRequest
from deeprl.training import checkpoints, terminal
from deeprl.training.dashboard import Dashboard
from deeprl.training.files import writing
from deeprl.training.run_folder import RunFolder
from deeprl.training.scores import WINDOW, Scores

PACKAGES = ("deeprl", "torch", "gymnasium", "ale-py", "numpy")
PROGRESS_SECONDS, PICTURE_SECONDS = 0.5, 60


def judged_score(episodes: int, recent_mean: float | None, own_score: float | None) -> float | None:
    """What `target_score` is compared with: the last episodes' mean, or the latest score of a job that has none."""
    return recent_mean if episodes >= WINDOW else own_score


def stopping_rule(settings: Settings, steps: int, seconds: float, score: float | None) -> str | None:
    """The rule that is met, if one is."""
    if settings.target_score is not None and score is not None and score >= settings.target_score:
        return "target_score"
    if steps >= settings.steps:
        return "steps"
    if settings.minutes is not None and seconds >= 60 * settings.minutes:
        return "minutes"
    return None


class Loop:
    def __init__(
        self, job: Job, settings: Settings, config: Mapping[str, Any], folder: RunFolder, on_metrics: OnMetrics | None
    ) -> None:
        self.job, self.settings, self.config, self.folder = job, settings, config, folder
        self.on_metrics, self.called_off = on_metrics, False
        self.checkpoints, self.scores = checkpoints.Checkpoints(folder.path), Scores(folder.path)
        self.stop = StopRequest()
        self.seconds = 0.0  # of training, over all the processes that have run it
        self.best: float | None = None
        self.own_score: float | None = None  # of the latest evaluation, if it was no mean over episodes

    def restore(self, check: Callable[[State], None]) -> None:
        """From the newest whole checkpoint, if there is one. `check` may refuse it by its settings."""
        if (state := self.checkpoints.newest(terminal.say, self.job.archive, check)) is not None:
            self.job.load_state_dict(state["job"])
            self.scores.load_state_dict(state["scores"])
            self.seconds = state["seconds"]
            terminal.say(f"Resuming at step {self.job.steps:,}.")
        with contextlib.suppress(checkpoints.DamagedError):
            self.best = checkpoints.read(self.checkpoints.best)["score"]

    def run(self, hardware: Mapping[str, Any]) -> dict[str, Any]:
        """Returns what it wrote to result.json."""
        job = self.job
        for note in job.start():
            terminal.say(note)
        with self.stop:
            with writing(self.folder.path):
                self.folder.result_file.unlink(missing_ok=True)
            self.scores.rewind(job.has_episodes)
            self.dashboard = Dashboard(self.folder.path, job.steps)
            self.dashboard.settings(job.steps, self.config)
            self.logged = self.saved = (job.steps, self.seconds)
            self.next_pictures = self.seconds + PICTURE_SECONDS
            try:
                stopped_by = self._train()
                self._log()
            except Exception:
                self._rescue()
                raise
            self._save()
            job.close()
            evaluation = None if self.stop() else self._evaluate(with_pictures=True)
            notes = job.finish(self.folder.path)
            result = self._result("signal" if self.stop() else stopped_by, evaluation) | {"hardware": dict(hardware)}
            self.folder.write_result(result)
            for note in notes:
                terminal.say(note)
            terminal.summary(self.folder.path, result, self.settings.steps)
        return result

    def _train(self) -> str:
        job, settings, scores, every = self.job, self.settings, self.scores, self.settings.eval.every
        origin, shown, speed, score = monotonic() - self.seconds, (job.steps, self.seconds), 0.0, scores.mean
        with contextlib.closing(terminal.Progress(settings.steps, settings.minutes)) as progress:
            while True:
                rule = stopping_rule(
                    settings, job.steps, self.seconds, judged_score(scores.count, score, self.own_score)
                )
                rule = rule or ("on_metrics" if self.called_off else None)
                if rule or job.finished or self.stop():
                    return "convergence" if job.finished else rule or "signal"
                next_evaluation = (job.steps // every + 1) * every if every else settings.steps
                episodes = job.advance(min(next_evaluation, settings.steps))
                self.seconds = seconds = monotonic() - origin
                if episodes is not None:
                    scores.add(episodes, seconds)
                    score = scores.mean
                if next_evaluation <= job.steps < settings.steps:
                    self._evaluate(with_pictures=seconds >= self.next_pictures)
                if seconds - shown[1] >= PROGRESS_SECONDS:
                    latest = (job.steps - shown[0]) / (seconds - shown[1])
                    speed += (latest - speed) * (min(1, (seconds - shown[1]) / 4) if speed else 1)
                    shown = (job.steps, seconds)
                    progress.show(job.steps, seconds, speed, score if job.has_episodes else self.own_score)
                    scores.write()
                dense = job.logs_each_advance and 1000 * (job.steps - self.logged[0]) >= job.steps
                if dense or seconds - self.logged[1] >= min(10, max(0.25, seconds / 60)):  # sparser as a run goes on
                    self._log()
                if seconds - self.saved[1] >= 60 * settings.checkpoint_minutes:
                    self._log()  # which refuses a loss that is not finite
                    self._save()
                    self.saved = (job.steps, monotonic() - origin)

    def _log(self) -> None:
        (step, seconds), self.logged = self.logged, (self.job.steps, self.seconds)
        if self.job.steps > step:
            speed = {"speed/steps_per_second": (self.job.steps - step) / max(self.seconds - seconds, 1e-9)}
            self._publish(self.scores.metrics() | self.job.metrics() | speed)

    def _publish(self, metrics: dict[str, float]) -> None:
        self.dashboard.scalars(self.job.steps, metrics)
        if self.on_metrics is not None:
            with own_globals():
                answer = self.on_metrics(self.job.steps, metrics)
            self.called_off |= answer is True or answer is np.True_

    def _save(self) -> None:
        state = {"job": self.job.state_dict(), "scores": self.scores.state_dict(), "seconds": self.seconds}
        self.scores.write(durably=True)
        self.checkpoints.save(self.job.steps, state | self._agent(), self.job.archive)

    def _agent(self) -> State:
        return {"agent": self.job.agent_state(), "settings": dict(self.config), "step": self.job.steps}

    def _rescue(self) -> None:
        """When the environment fails, all that was learned up to then is still good."""
        if self.job.intact and self.job.steps > self.saved[0]:
            with contextlib.suppress(UserError):  # the first fault is the one to report
                self._save()
        if self.checkpoints.kept:
            terminal.say(f"The last good checkpoint stands. To continue: {terminal.resume_command(self.folder.path)}")

    def _evaluate(self, with_pictures: bool) -> Evaluation | None:
        evaluation = self.job.evaluate(self.stop)
        if evaluation is None:
            return None
        metrics = {"eval/return": evaluation.mean}
        self.own_score = None if evaluation.lengths else evaluation.mean
        if evaluation.lengths:
            metrics |= {"eval/length": statistics.fmean(evaluation.lengths), "eval/capped_episodes": evaluation.capped}
        metrics |= {f"eval_info/{name}": mean for name, mean in evaluation.reports.items()}
        if self.best is None or evaluation.mean >= self.best:
            self.best = evaluation.mean
            checkpoints.write(self.checkpoints.best, self._agent() | {"score": self.best})
        self._publish(metrics)
        if with_pictures:
            started = monotonic()
            self.dashboard.pictures(self.job.steps, self.job.pictures())
            self.next_pictures = self.seconds + max(PICTURE_SECONDS, 100 * (monotonic() - started))  # 1% of the time
        return evaluation

    def _result(self, stopped_by: str, evaluation: Evaluation | None) -> dict[str, Any]:
        job, versions = self.job, {"python": platform.python_version()}
        for package in PACKAGES:
            with contextlib.suppress(metadata.PackageNotFoundError):  # deeprl itself may run from a checkout
                versions[package] = metadata.version(package)
        return {
            "steps": job.steps,
            "updates": job.updates,
            "samples": job.samples,
            "episodes": self.scores.count,
            "seconds": self.seconds,
            "steps_per_second": job.steps / max(self.seconds, 1e-9),
            "stopped_by": stopped_by,
            "train_mean": self.scores.mean,
            "eval_mean": evaluation and evaluation.mean,
            "eval_std": evaluation and statistics.pstdev(evaluation.returns),
            "eval_episodes": evaluation and len(evaluation.lengths),
            "eval_meaning": evaluation and (evaluation.meaning or "the mean return"),
            "eval_capped": evaluation and evaluation.capped,
            "eval_info": evaluation and evaluation.reports,
            "best_eval_mean": self.best,
            "versions": versions,
        }
