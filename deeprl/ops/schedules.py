"""Values that change with the agent step."""


def linear(step: int, start: float, end: float, duration: int) -> float:
    """From `start` to `end` over `duration` steps, and then constant."""
    return end if step >= duration else start + (end - start) * step / duration


def halving(step: int, start: float, end: float, half_life: int) -> float:
    """Half as much every `half_life` steps, down to `end`."""
    return max(min(start, end), start * 0.5 ** (step / half_life))
