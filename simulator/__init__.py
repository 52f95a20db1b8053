"""A simulated railway line and its fibre, for the demo, the tutorial, the tests and the benchmarks."""
