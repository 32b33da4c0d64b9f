lr: 0.1
start: 5.0
steps: 20
