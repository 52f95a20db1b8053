"""The DAS paper's six networks, adapted to images of 5 × 6.

None of the networks has dropout, because augmentation already keeps them from overfitting.
"""
