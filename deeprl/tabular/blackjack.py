"""The exact model of Gymnasium's Blackjack, which has no `P` table. Cards come from an infinite deck."""

import functools
import itertools
from collections import defaultdict

import numpy as np

from deeprl.tabular.model import Model

CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
SIZES = (32, 11, 2)  # of an observation: the player's total, the dealer's card, a usable ace
STICK, HIT = 0, 1
Hand = tuple[int, bool]  # its total, and whether an ace in it counts 11


def _draw(hand: Hand, card: int) -> Hand:
    hard, has_ace = hand[0] - 10 * hand[1] + card, hand[1] or card == 1
    return (hard + 10, True) if has_ace and hard <= 11 else (hard, False)


@functools.cache
def _dealer_totals(hand: Hand) -> dict[int, float]:
    """The dealer draws to 17. Bust is 0."""
    if hand[0] >= 17:
        return {hand[0] if hand[0] <= 21 else 0: 1.0}
    totals: dict[int, float] = defaultdict(float)
    for card, chance in CARDS.items():
        for total, then in _dealer_totals(_draw(hand, card)).items():
            totals[total] += chance * then
    return totals


def model(sab: bool, natural_pays_more: bool) -> Model:
    """A natural looks like any soft 21 but may pay otherwise, so it has states of its own after the observations."""
    visible = int(np.prod(SIZES))

    def state(hand: Hand, showing: int, natural: bool = False) -> int:
        return visible + showing - 1 if natural else int(np.ravel_multi_index((hand[0], showing, int(hand[1])), SIZES))

    def payouts(total: int, showing: int, natural: bool) -> dict[float, float]:
        chances: dict[float, float] = defaultdict(float)
        for hidden, chance in CARDS.items():
            dealer = _draw(_draw((0, False), showing), hidden)
            for final, then in _dealer_totals(dealer).items():
                reward = float(np.sign(total - final))
                if natural and sab and dealer[0] != 21:
                    reward = 1.0
                elif natural and not sab and natural_pays_more and reward == 1:
                    reward = 1.5
                chances[reward] += chance * then
        return chances

    start, observed = np.zeros(visible + 10), np.arange(visible + 10)
    outcomes = {pair: [(1.0, pair // 2, 0.0, True)] for pair in range(2 * len(start))}  # states that no hand reaches
    hands = [((total, False), False) for total in range(4, 22)] + [((total, True), False) for total in range(12, 22)]
    for (hand, natural), showing in itertools.product([*hands, ((21, True), True)], CARDS):
        here = state(hand, showing, natural)
        observed[here] = state(hand, showing)
        outcomes[2 * here + STICK] = [
            (chance, here, pay, True) for pay, chance in payouts(hand[0], showing, natural).items()
        ]
        drawn = [(chance, _draw(hand, card)) for card, chance in CARDS.items()]
        outcomes[2 * here + HIT] = [
            (chance, state(new, showing), -float(new[0] > 21), new[0] > 21) for chance, new in drawn
        ]
    for first, second, showing in itertools.product(CARDS, repeat=3):
        hand = _draw(_draw((0, False), first), second)
        start[state(hand, showing, natural=hand[0] == 21)] += CARDS[first] * CARDS[second] * CARDS[showing]
    rows = [(pair, *outcome) for pair, listed in outcomes.items() for outcome in listed]
    pairs, chances, successors, rewards, ends = map(np.array, zip(*rows, strict=True))
    return Model(pairs, chances, successors, rewards, ends, start, np.ones((len(start), 2), bool), observed)
