"""More accuracy from the same simulations."""
