"""The compiled branch and bound behind feasible people.

Read problem.py and workspace.py for the words, bound.py for why it is right, and then driver.py.
"""
