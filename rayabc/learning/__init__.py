"""What simulations say about their summaries: which inform, and how to combine them."""
