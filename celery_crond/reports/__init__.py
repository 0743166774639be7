"""What `Control` tells an operator, as plain data."""
