# The network of Mnih et al. 2015.
defaults: [mlp, _self_]
name: nature
convolutions: [[32, 8, 4], [64, 4, 2], [64, 3, 1]]
hidden: [512]
