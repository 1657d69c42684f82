"""Labels, priors, losses and metrics. Arrays and labels only."""
