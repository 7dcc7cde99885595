"""Students of a safe, an unsafe and a control teacher in the CRM, or a user's own agent."""
