# Its first layer looks at each 4x4 patch once: a fifth of the arithmetic of the 2015 network.
defaults: [mlp, _self_]
name: patch
convolutions: [[16, 4, 4], [32, 3, 2], [32, 3, 1]]
hidden: [256]
