"""The control loop: observing, deciding, committing and following jobs. No I/O and no clock."""
