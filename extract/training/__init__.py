"""Training code and labelled data for the extractor. Not part of the wheel."""
