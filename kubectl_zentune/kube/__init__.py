"""The only package that talks to the API server.

`cluster` is the way in: it gets, lists, creates and deletes objects as plain JSON, and retries briefly. Each
request goes through `transport`, which signs it with a credential from `auth` and sends it over the
Kubernetes client's pool (`connection_pool`). `errors` turns failures into the project's own types and paces
retries. For long studies there are two streams that outlast outages: `informer` keeps a caller's copy of
some objects in step, and `logs` follows a container's log, with `log_cursor` to resume with no line lost or
doubled. `objects` names and reads the built-in objects.
"""
