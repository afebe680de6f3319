# @package _global_
defaults: [/network: patch_wide, _self_]
network: {layer_norm: true}
env: {num_envs: 16}
eval: {epsilon: 0.01}
algo:
  prioritized: true
  munchausen: 0.9
  epsilon_end: 0.01
  epsilon_steps: 30_000
  n_step_start: 10
  n_step_half_life: 100_000
  shift: 2
  lr: 0.0005
  lr_schedule: halving
  lr_half_life: 500_000
  lr_end: 0.00025
  weight_decay: 0.05
  target_period: 2000
  replay_capacity: 500_000
  learning_starts: 5000
  train_every: 8
  train_every_doubles: [1_000_000]
  normalize_observations: true
