"""Run the command line as `python -m upstep`."""

from upstep.cli import main

main()
