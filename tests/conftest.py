import hypothesis
import pytest

import deeprl
from deeprl.training import loop

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def train():
    """`deeprl.train` on one thread, without evaluation unless it is asked for."""
    defaults = {"eval.episodes": 0, "threads": 1, "device": "cpu"}
    return lambda *overrides, **settings: deeprl.train(*overrides, **defaults | settings)


@pytest.fixture
def stop_at(monkeypatch):
    """Stops the next run at this step, as its time running out would."""
    rule, stops = loop.stopping_rule, []

    def stopping_rule(settings, steps, *state):
        if stops and steps >= stops[0]:
            stops.clear()
            return "minutes"
        return rule(settings, steps, *state)

    monkeypatch.setattr(loop, "stopping_rule", stopping_rule)
    return stops.append
