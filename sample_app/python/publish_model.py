import os
import signal
import sys
import numpy
import uvrdma

model = {"weight": numpy.arange(6.0).reshape(2, 3), "step": numpy.array(7)}
with uvrdma.blocking.Session(secret=os.environb.get(b"MODEL_SECRET")) as session:
    print("listening on", uvrdma.tensors.publish(session, sys.argv[1], model).address, flush=True)
    signal.pause()  # or go on training
