"""The kinds of field. Each file holds one declaration, and the class that is fitted from it."""
