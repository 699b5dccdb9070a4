"""How much the site matters, and what accuracy to expect."""
