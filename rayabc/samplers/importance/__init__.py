"""The parts of adaptive multiple importance sampling: proposals, weights and rounds."""
