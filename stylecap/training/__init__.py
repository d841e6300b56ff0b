"""The training loop, its engines, losses, optimizers and checkpoints, and the task runner."""
