"""Labels that arrive first are no fair sample: finding the windows that still lack some, and correcting them."""
