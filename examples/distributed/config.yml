# Each trial has two ranks on each of two machines, and needs PyTorch there.
# Without machines, try: remotetrial run config.yml --simulate
name: all-reduce
command: python3 train.py
# setup: conda activate ml
nodes: 2
ranks: 2
gpus: 0                 # on GPUs: `gpus: 2`, and the nccl backend in train.py
preload: [torch]
space:
  lr: [0.003, 0.01, 0.03, 0.1]
goal: minimize
machines: [gpu1, gpu2]
