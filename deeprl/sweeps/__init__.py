"""Many runs from one command. Hydra hands out the jobs, and each trains in a process of its own."""
