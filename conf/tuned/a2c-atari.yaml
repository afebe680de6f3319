# @package _global_
defaults: [policy_images, _self_]
algo:
  shared_torso: true
  lr: 0.0007
  lr_schedule: linear
