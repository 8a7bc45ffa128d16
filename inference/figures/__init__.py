"""The figures. Those of the report take a result and the groups of its `posterior.nc`."""
