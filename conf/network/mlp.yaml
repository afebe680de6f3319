# Dense layers alone.
name: mlp
_target_: deeprl.networks.torsos.Network
convolutions: []  # each as [filters, size, stride]; on a small image they shrink to 3x3 with stride 1
hidden: [64, 64]  # units of each dense layer
activation: relu  # of the dense layers: relu or tanh
layer_norm: false  # layer normalisation in the dense layers
init: uniform  # torch's own, or orthogonal
