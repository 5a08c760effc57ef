"""The store on PostgreSQL or SQLite.

`store` turns each call into a list of `statements`, which are written once for both databases. `sqlite` runs
the list in this process. `postgres` sends it in one round trip to the functions that `routines` generates.
"""
