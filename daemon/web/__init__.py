"""The status page, the metrics and the health probes, over HTTP."""
