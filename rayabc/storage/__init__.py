"""Files: results, checkpoints, and the fingerprints that tie them to the code that made them."""
