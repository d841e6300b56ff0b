"""Hyperparameter sweeps with Ray Tune.

`driver` runs a sweep. `tuner` schedules its trials, each of which `trainable` trains and
`objectives` scores. `trial_store` persists them, `callbacks` logs them, and `results` reports them.
"""
