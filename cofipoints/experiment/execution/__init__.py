"""Trial execution, on local threads or a Dask cluster, with a persistent result cache."""
