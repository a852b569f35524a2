"""The Zarr store. The only package that knows Zarr; docs/store.md gives the format."""
