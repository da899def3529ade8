"""The API server: connection, retries, watches and log streams."""
