"""The actors: store, quota, poller, subscription and delivery."""
