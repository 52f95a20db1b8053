"""What a site keeps of its inspections: references, known arches and their cases."""
