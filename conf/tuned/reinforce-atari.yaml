# @package _global_
defaults: [policy_images, _self_]
env: {num_envs: 4}
algo:
  lr: 0.0005
  baseline_lr: 0.0005
  baseline_steps: 1
