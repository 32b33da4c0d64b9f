# Needs PyTorch where the trials run. Each takes one GPU, or the CPU on a machine without any.
name: stripes
command: python3 train.py
# setup: conda activate ml
space:
  lr: {loguniform: [1e-4, 3e-2]}
  channels: [8, 16, 32]
  batch: [32, 64, 128]
  epochs: 5
search: {name: tpe, seed: 0}
pruner: median
trials: 24
metric: accuracy
goal: maximize
artifacts: [model.pt]
trials_per_gpu: 2
concurrency: 4
# machines: [gpu1, me@gpu2]
