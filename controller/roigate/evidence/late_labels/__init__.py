"""Labels that arrive first are no fair sample: windows that still lack some are corrected, or wait."""
