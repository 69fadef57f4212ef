"""Which window suits a corpus? Try: python experiments/sweep_window.py --corpus=text.txt"""

from tokenembed.cli.axis_sweep import sweep_axis

if __name__ == "__main__":
    sweep_axis("window", default_values="2,5,8,12")
