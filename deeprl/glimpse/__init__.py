"""The recurrent attention model of Mnih et al. 2014, as a further job for the one loop."""
