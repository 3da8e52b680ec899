"""Every route, one topic a file."""

from service.routes import docs, graphs, inference, operations, ops, tensors

ROUTES = (
    *ops.ROUTES,
    *graphs.ROUTES,
    *tensors.ROUTES,
    *inference.ROUTES,
    *operations.ROUTES,
    *docs.ROUTES,
)
