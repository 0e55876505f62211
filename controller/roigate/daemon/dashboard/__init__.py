"""The dashboard: its pages, and what an operator can do from them."""
