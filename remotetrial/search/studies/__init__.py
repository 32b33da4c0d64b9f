"""Everything that imports Optuna. These modules are loaded and used on the worker's thread only."""
