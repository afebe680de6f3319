# What every learner on rollouts has.
job: rollouts
rollout_steps: 5  # steps of each environment between updates
epochs: 1  # passes over a rollout
batch_size: null  # rows of one gradient step; null for the whole rollout
shift: 0  # half of the updates see the images moved at random, by up to this many pixels (Kostrikov et al. 2021)
overlap: false  # learn from each rollout while the environments step through the next
target_kl: null  # for ppo: leave a rollout's remaining updates out once a minibatch's approximate KL is above 1.5 times this
clone_warm_up: 10  # after init_from= a run of algo=bc, this many rollouts train the critic alone
clone_lr_share: 0.3  # after init_from= a run of algo=bc, the learning rate is this share of the usual one
