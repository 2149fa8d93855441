"""CT projections: Data Exchange, NXtomo, TIFF, and arrays with a geometry file."""
