"""Places that roigate fetches records, bills and prices from."""
