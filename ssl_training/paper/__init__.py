"""The DAS paper's recipe as published, which `slabwatch evaluate --recipe paper` runs for comparison."""
