"""Runs, jobs and every rule about them.

A rule is a function of a `Transaction`. It reads records, changes them in memory, and the store then applies
the whole change only if what was read still holds. The store, the clock and the routing are passed in.
"""
