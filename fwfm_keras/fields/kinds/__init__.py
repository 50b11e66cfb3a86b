"""The kinds of field. Each file holds one declaration, and the class that is fitted from it."""

from fwfm_keras.fields.base import FIRST_ID, MISSING, UNSEEN

__all__ = ["FIRST_ID", "MISSING", "UNSEEN"]
