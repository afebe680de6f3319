# @package _global_
defaults: [policy_images, _self_]
algo:
  shared_torso: true
  rollout_steps: 64
  epochs: 3
  batch_size: 128
  lr: 0.0007
