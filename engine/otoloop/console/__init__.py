"""The console: a page in the browser, and the HTTP and WebSocket interface that it uses."""
