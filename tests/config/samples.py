"""A config with a value other than the default for each key that can stand beside the others."""

EVERY_KEY = r"""
command: |
  cd src
  python train.py {{flags}} --out {{output_dir}}
gpus: 2
gpu_memory: 1500MB
cpus: 4
ranks: 2
nodes: 2
gpu_bind: per-task
timeout: 1.5s
retries: 1
env: {TOKEN: '${TOKEN}', VERSION: '1.10'}
metric_pattern: 'loss: (\S+)'
metric_file: metrics.csv
summary: best
artifacts: ['*.pt']
code: .
ignore_files: [.dockerignore]
setup: [module load cuda, conda activate ml]
reuse: false
preload: [torch]
requirements: [torch]
data: {data: /dev/null}
image: python:3.12
space:
  constant: null
  choice: [1, 1.0, true, 'no', [2], {k: v}]
  int: {int: [1, 9], step: 2}
  stepped: {uniform: [0, 1], step: 0.1}
  log: {loguniform: [1.0e-5, 1]}
  rounded: {_type: qloguniform, _value: [1, 9, 2]}
  normal: {_type: qlognormal, _value: [0, 1, 2]}
  nested: [{_name: conv, size: {_type: randint, _value: [1, 5]}}, {_name: none}]
search: {name: tpe, seed: 0, n_startup_trials: 3}
goal: minimize
metric: loss
repeat: {seed: [0, 1], fold: [a]}
target: 0.5
warm_start: [earlier]
pruner: {name: percentile, percentile: 25.0}
trials: 10
duration: 2h
concurrency: 3
storage: sqlite:///study.db
name: '2026'
lost_after: 1m
resumable: true
resume_command: python train.py {{flags}} --resume
grace: 2m
yield_after: 1h
unattended: 12h
on_end: cat > status.json
machines:
  - host: login
    user: me
    port: 2222
    key_file: id
    passphrase: ${PHRASE}
    password: ${PASSWORD}
    trials_per_gpu: 2
    use_active_gpu: false
    slots: 4
    gpu_indices: [0]
    leave_free: 1
    path: /opt/env/bin
    setup: umask 077
    env: {A: b}
    python: python3.9
    cwd: ~/project
    work_dir: /scratch/me
    transport: openssh
    container: podman
    slurm: {partition: gpu, account: lab, time: '2:00:00', gpus_per_job: 2, cpus_per_job: 8,
            max_jobs: 3, options: [--qos=low]}
  - local
"""
