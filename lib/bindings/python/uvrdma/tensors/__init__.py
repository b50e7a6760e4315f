"""Moves tensors by their names, such as the weights of a model. It needs neither NumPy nor PyTorch.

    with uvrdma.blocking.Session() as session:
        uvrdma.tensors.publish(session, ":7471", model.state_dict())
        ...
        uvrdma.tensors.fetch(session, "trainer-1:7471", into=model.state_dict())

With a `uvrdma.Session`, await the two calls. A tensor is any array in host memory, with any strides.
"""

from ._fetching import fetch
from ._publishing import Publication, publish

__all__ = ["Publication", "fetch", "publish"]

for _name in __all__:
    globals()[_name].__module__ = __name__
