"""An audit as tables, a page and files."""
