# Twice the filters of patch, and a coarser last map, of 4x4: half the arithmetic of the 2015 network.
defaults: [mlp, _self_]
name: patch_wide
convolutions: [[32, 4, 4], [64, 3, 2], [64, 4, 2]]
hidden: [512]
