"""One file per algorithm. A sampler decides what to simulate, and a `Run` has it done."""
