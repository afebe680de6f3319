# @package _global_
defaults: [policy_vectors, _self_]
algo:
  rollout_steps: 256
  lr: 0.0005
  log_std: -0.7
