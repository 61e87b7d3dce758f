"""Who exists and what they may touch: PersonaBots, Session Ownership, Workspace Grants, and what Sessions use."""
