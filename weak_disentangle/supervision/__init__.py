"""How each kind of supervision draws its examples, from data and from the prior alike."""
