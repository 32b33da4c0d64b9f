"""An ordinary Hydra app. The machines need the same Hydra.

python app.py -m hydra/launcher=remotetrial 'hydra.launcher.machines=[gpu1,gpu2]' lr=0.1,0.01
"""

import logging

import hydra


@hydra.main(config_path=".", config_name="descent", version_base="1.3")
def main(config):
    x = config.start
    for _ in range(config.steps):
        x -= config.lr * 2 * x
    logging.info("lr=%s loss=%.6f", config.lr, x * x)
    return x * x


if __name__ == "__main__":
    main()
