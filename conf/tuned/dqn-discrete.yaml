# @package _global_
defaults: [dqn-classic, _self_]
steps: 500_000
algo:
  gamma: 0.995
  replay_capacity: 500_000
  target_period: 250
  normalize_observations: true
