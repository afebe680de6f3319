# The DQN of Mnih et al. 2015, with Adam: the baseline to cite. Discrete actions.
defaults: [dqn, _self_]
name: dqn_classic
n_step: 1
dueling: false
batch_size: 32
train_every: 4
lr: 0.0001
optimizer_epsilon: 1.0e-8
max_grad_norm: 10.0
