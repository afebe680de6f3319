# @package _global_
defaults: [/network: nature, _self_]
network: {init: orthogonal, layer_norm: true}
env: {num_envs: 128}
eval: {sample: true, every: 2_500_000}
algo:
  entropy_weight: 0.01
  normalize_rewards: false
  shared_torso: true
  rollout_steps: 32
  epochs: 4
  batch_size: 512
  lr: 0.0005
