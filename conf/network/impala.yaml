# The residual network of Espeholt et al. 2018, for a GPU.
defaults: [mlp, _self_]
name: impala
_target_: deeprl.networks.impala.Impala
stages: [16, 32, 32]  # the channels of each stage
hidden: [256]
