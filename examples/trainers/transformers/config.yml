command: >-
  python3 train.py --learning_rate {{lr}} --output_dir {{output_dir}} --num_train_epochs 15
  --eval_strategy epoch --save_strategy epoch --save_total_limit 2 --report_to tensorboard
space: {lr: [0.001, 0.0005, 0.000001, 0.003]}
metric_file: checkpoint-*/trainer_state.json
metric: eval_loss
goal: minimize
pruner: {name: median, n_startup_trials: 2, n_warmup_steps: 150}
