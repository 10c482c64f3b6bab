"""Array operations behind decision_tree.py and random_forest.py, multiway splits, and pruning."""
