# remotetrial run examples/quickstart/config.yml              on this machine
# remotetrial run examples/quickstart/config.yml --simulate   over SSH, on simulated GPU machines
name: spirals
command: python3 train.py {{flags}}
space:
  lr: {loguniform: [1e-3, 1]}
  hidden: [4, 8, 16]
  momentum: {uniform: [0, 0.9]}
search: {name: tpe, seed: 0}
trials: 20
concurrency: 4
metric_pattern: 'epoch={{step}} .*accuracy={{accuracy}}'
goal: maximize
# To use your own machines, name them as you do for ssh:
# machines: [gpu1, me@gpu2]
