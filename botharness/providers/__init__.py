"""Providers: the places outside where people talk to bots.

`protocol` is the seam. Each adapter is imported from its own module, because each needs an extra:
`botharness.providers.feishu` and `botharness.providers.webhook`.
"""
