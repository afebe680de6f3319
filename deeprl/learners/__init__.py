"""The mathematics of each deep learner, one file each."""
