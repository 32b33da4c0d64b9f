command: python3 train.py --lr {{lr}} --out {{output_dir}}
space: {lr: [0.003, 0.001, 0.00001, 0.01]}
metric_file: csv/version_*/metrics.csv
metric: val_loss
summary: best
goal: minimize
pruner: {name: median, n_startup_trials: 2, n_warmup_steps: 300}
