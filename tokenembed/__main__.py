from tokenembed.cli.main import run

run()
