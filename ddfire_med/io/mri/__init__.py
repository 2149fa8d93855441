"""MRI raw data: ISMRMRD, twix, and arrays with their masks, maps and trajectories."""
