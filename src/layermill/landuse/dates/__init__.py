"""Images of several dates: two compared for change, or a series with its gaps filled."""
