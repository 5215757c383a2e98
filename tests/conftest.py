import os

# The suite runs in several processes, so each keeps its BLAS to one thread.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
