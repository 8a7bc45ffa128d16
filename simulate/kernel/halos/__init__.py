"""Drawing halos' properties, and packing them into a lensing profile."""
