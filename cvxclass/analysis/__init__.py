"""Questions about solutions: do they agree, how do they change, what do they imply."""
