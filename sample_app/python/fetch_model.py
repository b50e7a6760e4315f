import os
import sys
import numpy
import uvrdma

model = {"weight": numpy.zeros((2, 3)), "step": numpy.array(0)}
with uvrdma.blocking.Session(secret=os.environb.get(b"MODEL_SECRET")) as session:
    uvrdma.tensors.fetch(session, sys.argv[1], into=model)
print({name: numpy.asarray(tensor).tolist() for name, tensor in model.items()})
