"""Running on Ray: the cluster connection, the executor, Ray Train workers and DeepSpeed."""
