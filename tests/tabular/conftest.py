import pytest

import deeprl
from deeprl.tabular import pictures


@pytest.fixture
def solve(monkeypatch):
    """Trains and returns the agent, with its run as `.run`. The picture is left out, as it takes longer than that."""
    monkeypatch.setattr(pictures, "save", lambda figure, folder: "")

    def solve(*overrides, **settings):
        run = deeprl.train(*overrides, **settings)
        agent = deeprl.load(run)
        agent.run = run
        return agent

    return solve
