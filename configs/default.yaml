# The best that we have. `otoloop config` prints every key; a file needs only those that differ.
format: 1
