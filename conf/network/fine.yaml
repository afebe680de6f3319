# `patch` with a last layer of stride 1, which keeps more of where things are: a fifth of the 2015 network's arithmetic.
defaults: [patch, _self_]
name: fine
convolutions: [[16, 4, 4], [32, 4, 2], [32, 3, 1]]
