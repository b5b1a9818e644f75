"""Writing recordings into a store, and restoring the state of any writer from one."""
