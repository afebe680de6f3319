"""How a run executes: device, threads, random streams and the gradient step."""
