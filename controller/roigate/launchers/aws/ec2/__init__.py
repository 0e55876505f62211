"""Jobs on EC2 instances."""
