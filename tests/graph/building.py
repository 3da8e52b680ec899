"""Short ways to write graphs in tests."""


def node(op, inputs, outputs, **args):
    return {"op": op, "inputs": inputs, "outputs": outputs, "args": args}


def document(nodes, outputs, constants=None, **inputs):
    """An input is a dtype's name, or that and a shape."""
    declared = {
        name: {"dtype": given} if isinstance(given, str) else {"dtype": given[0], "shape": given[1]}
        for name, given in inputs.items()
    }
    return {"inputs": declared, "constants": constants, "nodes": nodes, "outputs": outputs}
