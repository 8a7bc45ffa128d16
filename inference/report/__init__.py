"""The report and its figures, each of which takes a result and the groups of its `posterior.nc`."""
