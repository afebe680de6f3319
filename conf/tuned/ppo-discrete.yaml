# @package _global_
defaults: [ppo-classic, _self_]
algo:
  gamma: 0.997
  gae_lambda: 0.97
  entropy_weight: 0.01
  epochs: 6
