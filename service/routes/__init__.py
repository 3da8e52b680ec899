"""Every route, one topic a file."""

from service.routes import graphs, inference, operations, ops, tensors

ROUTES = (*ops.ROUTES, *graphs.ROUTES, *tensors.ROUTES, *inference.ROUTES, *operations.ROUTES)
