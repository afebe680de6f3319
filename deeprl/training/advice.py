"""What the summary suggests, from where a run's time went."""

from collections.abc import Mapping

from deeprl.envs.names import Game
from deeprl.envs.source import Source

SLOW_STEP = 0.0005  # seconds: about three times what it costs to ask a worker for one


def on_speed(seconds: Mapping[str, float], calls: int, source: Source) -> str | None:
    """`seconds` of emulating, acting and learning, over this many steps of all copies."""
    settings, emulating = source.settings, seconds.get("emulating", 0.0)
    if isinstance(source.origin, Game) or settings.workers or settings.num_envs == 1 or emulating < 1:
        return None
    share, each = emulating / sum(seconds.values()), emulating / (calls * settings.num_envs)
    if share < 0.5 or each < SLOW_STEP:
        return None
    return (
        f"The environment took {share:.0%} of the time, at {1000 * each:.2g} ms a step. "
        f"env.workers={settings.num_envs} steps its copies side by side, as far as they have cores or only wait."
    )
