"""Each lens's likelihood, learned from its bank."""
