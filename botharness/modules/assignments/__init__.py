"""The Assignment Runtime: Sessions' liveness, their asks, their Delivery Intents, and the Directory."""
