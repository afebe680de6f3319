"""From observations to actions and values: inputs, torsos and policies."""
