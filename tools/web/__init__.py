"""The web application of `station-tools review`, `watch` and `demo`."""
