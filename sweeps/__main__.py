from ratesweep.sweeps.cli import entry

entry()
