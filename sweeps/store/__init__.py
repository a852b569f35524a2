"""The Zarr store. The only package that knows Zarr; docs/store.md gives the format.

From the top:

- What the other layers call: `writer` (the verbs of a run), `reader`, `merge` and `state`.
- What they speak of: `request`, `missing`, `identity`, `points` and `shards`.
  `reconciling` holds one identity against another.
- What a store keeps beside its trials: `stops`, `examples`, `provenance` and `landmarks`.
- What it keeps of a trial beside its metrics: `outputs`. `scoring` adds metrics to done trials.
- The trials as one cube: `cube` reads it, `editor` changes it, and `repair` mends it. `placement`
  finds a request's rows in it, and `tiling` finds a row's chunks.
- Zarr: `catalog` and `attributes` for the metadata, `shapes` and `names` for the arrays, `chunks`
  and `geometry` for their values, and `copies` for the layouts that other programs write.
- Files: a `folder` is `local` or on `s3`, and has one writer by a `lease` (`lease_file` on a disk).
"""
