from xrate.cli.entry import xrate

xrate()
