"""What roigate saved against the team's own schedule."""
