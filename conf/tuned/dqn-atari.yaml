# @package _global_
defaults: [/network: patch, _self_]
network: {layer_norm: true}
env: {num_envs: 16}
eval: {epsilon: 0.01}
algo:
  prioritized: true
  munchausen: 0.9
  epsilon_end: 0.003
  epsilon_steps: 30_000
  lr: 0.001
  lr_schedule: halving
  lr_half_life: 150_000
  lr_end: 0.00025
  replay_capacity: 300_000
  learning_starts: 5000
  train_every: 8
  train_every_doubles: [150_000, 400_000]
  normalize_observations: true
