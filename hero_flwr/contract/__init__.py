"""The contract that every method must meet, the library's and users' alike. `hero check` runs it."""
