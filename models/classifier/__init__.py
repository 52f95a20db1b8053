"""The neural network that names defects: its images, its stored bundles and its use as a detector."""
