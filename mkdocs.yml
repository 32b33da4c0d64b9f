site_name: remotetrial
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/hooks.py]
exclude_docs: |
  /hooks.py
  __pycache__/
not_in_nav: /repository/

theme:
  name: material
  font: false  # the theme would fetch its fonts from the network
  features: [content.code.copy, navigation.footer, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Overview: README.md
  - Install and start: repository/README.md
  - Tutorial: tutorial.md
  - How-to guides:
      - Prepare the machines:
          - how-to/connect-to-machines.md
          - how-to/install-dependencies.md
          - how-to/send-data.md
          - how-to/use-a-container.md
      - Run your script:
          - how-to/run-a-job.md
          - how-to/pass-parameters.md
          - how-to/read-metrics.md
          - how-to/sweep-a-training-script.md
          - how-to/train-on-several-gpus.md
      - Search better:
          - how-to/average-over-seeds.md
          - how-to/stop-weak-trials.md
          - how-to/train-the-best-further.md
          - how-to/balance-objectives.md
          - how-to/grow-a-sweep.md
          - how-to/skip-slow-imports.md
      - Leave it running:
          - how-to/shut-the-laptop.md
          - how-to/give-gpus-back.md
          - how-to/share-gpus.md
          - how-to/get-notified.md
      - See what happened:
          - how-to/get-results.md
          - how-to/debug-a-trial.md
          - how-to/troubleshoot.md
      - Use it with other tools:
          - how-to/use-python.md
          - how-to/use-optuna-joblib-or-hydra.md
          - how-to/use-slurm.md
          - how-to/work-from-windows.md
          - how-to/move-from-nni.md
  - References:
      - reference/config.md
      - reference/command.md
      - reference/api.md
      - reference/trials.md
      - reference/jobs.md
      - reference/functions.md
      - reference/metrics.md
      - reference/search.md
      - reference/pausing.md
      - reference/unattended.md
      - reference/gpus.md
      - reference/ssh.md
      - reference/slurm.md
      - reference/page.md
      - reference/nni.md
      - reference/faults.md
  - speed.md
  - architecture.md
  - repository/CONTRIBUTING.md
