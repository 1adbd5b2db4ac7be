"""The routes. Each module makes a router for one `Console`."""
