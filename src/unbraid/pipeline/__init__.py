"""From what the user gives to a trained run: open, plan, fit and save."""
