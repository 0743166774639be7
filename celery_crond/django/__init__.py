"""Mounts the web page in a Django project, behind the admin's login."""
