"""Sets up a new site: records its rows, makes its track map from a tap test, and surveys it for ringing.

In a tap test the crew knocks beside the cable at known chainages. An *impact* is any short, local rise in
level. A *tap* is a group of impacts (the crew's knocks) at one place.
"""
