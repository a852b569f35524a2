"""People's own files, and the commands `direction` and `recover` that read them."""
