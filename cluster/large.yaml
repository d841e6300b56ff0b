# stylecap train nmt --config cluster/large.yaml --source … --target … --steps 30000 --out …
# For a translator whose optimizer state does not fit on one GPU. Otherwise ZeRO-0 is faster.
preset: base
workers: 32
zero: 2 # stage 3 also shards the weights
checkpoint_seconds: 180
translator:
  width: 1024
  layers: 12
  micro_batches: 32
  optimizer: adam # Muon requires unsharded matrices
  learning_rate: 7e-4
