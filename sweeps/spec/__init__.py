"""From a sweep file or a mapping, through Hydra and the user's code, to a frozen `Sweep`."""
