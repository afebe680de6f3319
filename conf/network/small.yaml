# The network of Mnih et al. 2013: a third of the arithmetic of the 2015 one.
defaults: [mlp, _self_]
name: small
convolutions: [[16, 8, 4], [32, 4, 2]]
hidden: [256]
