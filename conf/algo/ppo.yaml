# Proximal policy optimisation (Schulman et al. 2017). Any actions; the first choice for your own environment.
defaults: [a2c, _self_]
name: ppo
_target_: deeprl.learners.ppo.PPO
clip: 0.2  # how far from 1 a probability ratio may go and still gain
rollout_steps: 128
epochs: 10
batch_size: 256
gae_lambda: 0.95
normalize_advantages: true
lr: 0.001
lr_schedule: linear
