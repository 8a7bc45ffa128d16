"""Reading what users write, and storing what the stages make."""
