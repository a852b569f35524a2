"""From a sweep file or a mapping, through Hydra and the user's code, to a frozen `Sweep`.

Start at `loading`, which calls the rest in this order:

    config        composes the settings (with sweep_file, overrides, grammar and placeholders)
    experiments   checks the experiment, which usercode imports
    estimators    labels the estimators (with entries, vary, labels, calls and signatures)
    options       checks `target` and `cluster`, and grid makes the cells (both with values)
    definitions   takes the digests that a store keeps (with fingerprint and bytecode)
    shipping      pickles the study for workers (with unpickling)
    recording     writes the settings as JSON

The result is in `sweep`. Designs use `survey` to check its cells.
"""
