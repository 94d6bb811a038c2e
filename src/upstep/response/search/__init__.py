"""The compiled branch and bound behind feasible people.

Read problem.py and workspace.py for the words, and bound.py for why it is right. Then follow a person through
driver.py, node.py, pricing.py, flaws.py, branching.py and sweep.py.
"""
