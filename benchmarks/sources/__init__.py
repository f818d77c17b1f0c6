"""1,000 waits on each source that has a quota. docs/sources/quotas.md gives the method."""
