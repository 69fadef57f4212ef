"""Runs tokenembed's command line from a checkout: `python launch.py --help`."""

from tokenembed.cli.main import run

if __name__ == "__main__":
    run()
