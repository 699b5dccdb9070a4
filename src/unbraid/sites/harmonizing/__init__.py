"""Taking the site out of vectors of numbers, and leaving the rest."""
