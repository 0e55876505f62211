"""Raw predictions and labels: their segments, the index of their ids, and summing them."""
