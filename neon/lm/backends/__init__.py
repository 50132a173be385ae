"""One file for each way to reach a model. A subclass of `Backend` in this folder is found by itself."""
