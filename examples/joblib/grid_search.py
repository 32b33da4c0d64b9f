"""scikit-learn's GridSearchCV, with each fit on a machine. They need scikit-learn too.

python grid_search.py [HOST,HOST or machines.yml]
"""

import sys

import joblib
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import remotetrial as rt
from remotetrial.integrations.joblib import Backend

if __name__ == "__main__":
    search = GridSearchCV(SVC(), {"C": [0.1, 10], "gamma": [1e-4, 1e-3]}, cv=3)
    machines = sys.argv[1] if sys.argv[1:] else "local"
    with (
        rt.Pool(machines, preload=["sklearn.svm", "sklearn.model_selection"]) as pool,
        joblib.parallel_config(backend=Backend(pool, gpus=0, cpus=1)),
    ):
        search.fit(*load_digits(return_X_y=True))
    print(f"best={search.best_score_:.4f} with {search.best_params_}")
