"""The Bot Inbox: Admissions, Attention Units, Wake Policy, and the record that makes a recovery turn safe."""
