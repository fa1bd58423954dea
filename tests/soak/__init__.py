"""`make soak`: many clients and every upheaval at once, for a long time."""
