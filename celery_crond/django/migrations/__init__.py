"""Creates the permission."""
