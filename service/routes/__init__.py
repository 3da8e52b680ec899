"""Every route, one topic a file."""

from service.routes import graphs, operations, ops, tensors

ROUTES = (*ops.ROUTES, *graphs.ROUTES, *tensors.ROUTES, *operations.ROUTES)
