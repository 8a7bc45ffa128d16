"""The kernel's readable twin, and the export to lenstronomy."""
