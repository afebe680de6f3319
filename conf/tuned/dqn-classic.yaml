# @package _global_
defaults: [/network: mlp, _self_]
network: {hidden: [128, 128]}
algo:
  lr: 0.001
  lr_schedule: linear
  batch_size: 128
  train_every: 8
  target_period: 500
  epsilon_steps: 20_000
