"""What methods share: the choice of rank, and weighted solves."""
