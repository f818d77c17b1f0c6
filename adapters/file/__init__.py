"""`file`: files that are ready, logs that say something, and folders that have gone quiet."""
