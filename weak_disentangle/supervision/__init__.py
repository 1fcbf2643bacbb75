"""How each kind of supervision draws its examples, and what that guarantees."""
