"""Which d_model suits a corpus? Try: python experiments/sweep_d_model.py --corpus=text.txt"""

from tokenembed.cli.axis_sweep import sweep_axis

if __name__ == "__main__":
    sweep_axis("d_model", default_values="25,50,100,200,300")
