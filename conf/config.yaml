# What every sweep starts from. A preset or a sweep file is merged over it.
defaults:
  - _self_
  - cluster: local
  - sweep: null

trials: 100
seed: 0
