"""The server's half of each method, in a file of the method's name.

Every strategy extends `Strategy` in `base.py`, and what several share is in `families/`. A strategy never sees data. It
talks to the clients through carriers, which are named groups of arrays.
"""
