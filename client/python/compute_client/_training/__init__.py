"""Training. It follows client/computectl/training, so that either can resume the other's checkpoints."""
