"""Every route, one topic a file."""

from service.routes import operations, ops

ROUTES = (*ops.ROUTES, *operations.ROUTES)
