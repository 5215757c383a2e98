from .data import Data as Data
from .errors import CvxclassError as CvxclassError
from .errors import IndefiniteKernel as IndefiniteKernel
from .errors import NotCertified as NotCertified
from .errors import NotSeparable as NotSeparable
from .errors import TooLarge as TooLarge
from .io.reading import read_data as read_data
from .kernels.base import Kernel as Kernel
from .kernels.standard import RBF as RBF
from .kernels.standard import Linear as Linear
from .kernels.standard import Polynomial as Polynomial
from .kernels.standard import Tanh as Tanh
from .kernels.supplied import KernelFunction as KernelFunction
from .kernels.supplied import Precomputed as Precomputed

__version__: str
