"""A run's agent, with the means to play it."""

from pathlib import Path

from deeprl import launch
from deeprl.interfaces import Examiner
from deeprl.settings import Settings

KEY = 2**62  # above any step, so these are not the episodes by which training chose its best agent


class Trained:
    def __init__(self, run_dir: Path, best: bool, settings: Settings) -> None:
        saved = launch.saved(run_dir, best)
        self.step, self.state, self.plan = saved["step"], saved["agent"], launch.plan_of(settings)
        self.settings, self.agent = self.plan.settings, self.plan.agent(self.state)

    def examiner(self) -> Examiner:
        return self.plan.examiner(self.state)
