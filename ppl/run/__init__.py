"""Starting values, warm-up, chains, stopping, checkpoints and executors."""
