# @package _global_
# The five games that estimate the median over all 57 (Aitchison et al. 2023), with sticky actions.
env: {sticky_actions: 0.25}
eval: {episodes: 100, every: 0, epsilon: 0.001}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: >-
        BattleZone, DoubleDunk, NameThisGame, Phoenix, Qbert
