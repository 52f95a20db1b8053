"""Sets up a new site: records its rows, and makes its track map from a tap test.

In a tap test the crew knocks beside the cable at known chainages. An *impact* is any short, local rise in
level. A *tap* is a group of impacts (the crew's knocks) at one place.
"""
