"""`Control`, and the typed reports that it returns."""
