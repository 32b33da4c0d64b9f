# The quickstart's sweep on a Slurm cluster. Put in your own login node and partition.
name: spirals-on-slurm
code: ../quickstart
command: python3 train.py {{flags}}
# setup: module load python
gpus: 1
space:
  lr: {loguniform: [1e-3, 1]}
  hidden: [4, 8, 16]
  momentum: {uniform: [0, 0.9]}
trials: 20
metric_pattern: 'epoch={{step}} .*accuracy={{accuracy}}'
goal: maximize
machines:
  - host: login                 # an ssh alias, or `local` when you are on the login node
    slurm:
      partition: gpu
      time: "1:00:00"
      gpus_per_job: 2           # so each job runs two trials at a time
      cpus_per_job: 4
      max_jobs: 2
