"""The providers, which connect bots to outside messaging services.

`protocol` is the seam. Each adapter is imported from its own module, because each needs an extra:
`botharness.providers.feishu` and `botharness.providers.webhook`.
"""
