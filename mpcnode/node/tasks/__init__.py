"""A task is one job on this node, from its admission to its end. `states.py` has its life."""
