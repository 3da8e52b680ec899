"""HTTP/1.1 for the clients, on llhttp. Arrays go out from their own memory and arrive in place."""
