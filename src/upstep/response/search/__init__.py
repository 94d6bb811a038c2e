"""The compiled branch and bound behind feasible people. Start at driver.py."""
