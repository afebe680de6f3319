# @package _global_
# Atari's recipe, with a smaller network and quicker schedules for a tenth of the steps.
defaults: [dqn-atari, _self_, override /network: patch]
eval: {epsilon: 0.0}
algo:
  replay_capacity: 100_000  # other images are not grey 84x84, and take more memory
  epsilon_end: 0.003
  n_step_start: null
  shift: 0  # in a picture of a board, one pixel may change the meaning
  lr: 0.001
  lr_half_life: 150_000
  weight_decay: 0.0
  target_period: 1000
  train_every_doubles: [150_000, 400_000]
