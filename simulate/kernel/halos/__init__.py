"""Drawing halos, and their lensing profile."""
