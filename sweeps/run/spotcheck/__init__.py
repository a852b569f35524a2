"""Check on the user's own code that trials repeat, differ from each other, and are not stale."""
