"""The validated, read-only training set that a problem is stated on."""

import copy
import dataclasses
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.linalg import qr

from cvxclass.core import arrays, threads
from cvxclass.core.arrays import EPS, Floats, Indices, Matrix, frozen
from cvxclass.core.side import read_side, side_digest, side_rows
from cvxclass.kernels.base import Kernel
from cvxclass.kernels.columns import column_ranges
from cvxclass.kernels.functions import shifted
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace, build_space
from cvxclass.kernels.standard import Linear
from cvxclass.kernels.supplied import as_kernel, is_precomputed

#: Rows are centred once a feature lies this many times its range from zero.
FAR = 100


@dataclass(frozen=True, eq=False)
class InputFormat:
    """What new inputs must look like to be comparable with the training rows."""

    kernel: Kernel
    shape: tuple[int, ...]
    names: tuple[str, ...] | None
    #: The columns' names if they are not all text. They are checked, but never shown as titles.
    labels: tuple[str, ...] | None = None

    def validate(self, X: Any) -> Any:
        """New inputs, checked and converted."""
        arrays.require_same_columns(arrays.feature_names(X), self.names)
        arrays.require_same_columns(arrays.column_labels(X), self.labels)
        inputs = self.kernel.validate_inputs(X)
        if not self.shape and inputs.ndim > 1 and isinstance(X, list | tuple):
            # The training samples were sequences of any length. These only happen to share one.
            return arrays.as_items(X)
        if self.shape and inputs.shape[1:] != self.shape:
            raise ValueError(
                f"X has shape {inputs.shape}, but each training row had {self.shape[0]} features. "
                "Pass the same features; for a precomputed kernel, one value per training row."
            )
        return inputs


@dataclass(frozen=True, eq=False)
class Samples:
    """A private copy of everything that the user passed, shared by all problems posed on it."""

    inputs: Any
    labels: Indices
    classes: NDArray[Any]
    weight: Floats
    format: InputFormat
    centred: bool
    #: The inputs and weights as they were passed, if float64 may have rounded them.
    given_inputs: NDArray[Any] | None = None
    given_weight: NDArray[Any] | None = None
    side: Any = None
    #: Further inputs without labels. In ``space`` they follow the kept rows.
    unlabelled: Any = None
    #: If False, there was no y, and every row is in the later of the classes -1 and +1.
    labelled: bool = True

    @classmethod
    def read(
        cls, X: Any, y: Any, sample_weight: Any = None, kernel: Any = None, centred: bool = False
    ) -> "Samples":
        """Validate and copy. ``centred`` says that the problem has a free intercept."""
        kernel = copy.copy(as_kernel(kernel))
        kernel.validate()
        inputs = frozen(kernel.validate_inputs(X, copy=True))
        classes, labels = arrays.as_labels(y, inputs.shape[0])
        weight = arrays.as_weights(sample_weight, len(labels))
        shape = () if inputs.dtype == object else inputs.shape[1:]
        form = InputFormat(kernel, shape, arrays.feature_names(X), arrays.column_labels(X))
        given = (
            arrays.unrounded(X, inputs) if kernel.arithmetic else None,
            arrays.unrounded(sample_weight, weight),
        )
        return cls(inputs, frozen(labels), frozen(classes), frozen(weight), form, centred, *given)

    @classmethod
    def without_labels(cls, X: Any, sample_weight: Any, kernel: Any) -> "Samples":
        length = as_kernel(kernel).validate_inputs(X).shape[0]
        read = cls.read(X, np.ones(length, int), sample_weight, kernel, True)
        inside, classes = frozen(read.labels + 1), frozen(np.array([-1, 1]))
        return dataclasses.replace(read, labels=inside, classes=classes, labelled=False)

    def with_side(self, side: Any, X: Any) -> "Samples":
        """These samples, which were read from X, with side data if there is any."""
        return (
            self if side is None else dataclasses.replace(self, side=read_side(side, X, len(self)))
        )

    def with_unlabelled(self, inputs: Any) -> "Samples":
        if inputs is None:
            return self
        if is_precomputed(self.format.kernel):
            raise ValueError("Unlabelled rows need a kernel that can be evaluated on them.")
        try:
            return dataclasses.replace(self, unlabelled=frozen(self.format.validate(inputs).copy()))
        except ValueError as error:
            raise ValueError(f"unlabelled must be rows like those of X. {error}") from None

    @cached_property
    def kept(self) -> Indices:
        """The rows of positive weight."""
        return frozen(np.flatnonzero(self.weight))

    @cached_property
    def space(self) -> FeatureSpace | KernelSpace:
        """The feature space of the kept rows."""
        inputs, weight = self.inputs, self.weight
        if self.unlabelled is not None:
            parts = [inputs, self.unlabelled]
            weight = np.r_[weight, np.ones(self.unlabelled.shape[0])]
            sparse = any(map(sp.issparse, parts))
            inputs = (
                sp.vstack([*map(sp.csr_array, parts)], "csr") if sparse else np.concatenate(parts)
            )
        return build_space(self.format.kernel, inputs, weight, self.centred)

    @cached_property
    def counterpart(self) -> "Samples":
        """The same samples for a problem without a free intercept, or else with one."""
        return dataclasses.replace(self, centred=not self.centred)

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 digest of inputs, labels and weights, the same for dense and sparse inputs."""
        digest = hashlib.sha256(repr(self.inputs.shape).encode())
        if self.inputs.dtype == object:
            digest.update(repr([_canonical(item) for item in self.inputs.tolist()]).encode())
        else:
            table = self.inputs if sp.issparse(self.inputs) else self.inputs.reshape(len(self), -1)
            for rows in threads.spans(len(self), max(1_000_000 // table.shape[1], 256)):
                block = sp.csr_array(table[rows], dtype=float, copy=True)
                block.eliminate_zeros()
                digest.update(np.concatenate([block.indptr, block.indices]).astype("<i8").tobytes())
                digest.update(block.data.astype("<f8").tobytes())
        digest.update(self.labels.astype("<i8").tobytes() + self.weight.astype("<f8").tobytes())
        if self.side is not None:
            digest.update(side_digest(self.side))
        return digest.hexdigest()

    def __len__(self) -> int:
        return len(self.labels)

    def __getstate__(self) -> dict[str, Any]:
        # The space may hold a Gram matrix, and can be built again.
        derived = ("space", "kept", "counterpart")
        return {name: value for name, value in vars(self).items() if name not in derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for array in (self.inputs, self.labels, self.classes, self.weight):
            frozen(array)


def _canonical(item: Any) -> Any:
    # The order in which a set prints differs from one process to the next.
    return sorted(map(repr, item)) if isinstance(item, set | frozenset) else item


@dataclass(frozen=True, eq=False)
class Data:
    """The rows that a problem is stated on; what ``Formulation.state`` receives.

    Attributes
    ----------
    X
        The n x d features, dense or sparse. With a kernel, coordinates in its feature space.
    K
        The n x n Gram matrix.
    y
        -1 for the earlier class and +1 for the later.
    labels
        Each row's index in ``classes``, for problems with more than two.
    weight
        Positive weights. Rows of weight zero are left out of everything here.
    side
        These rows of the array or data frame that was passed as ``side``.
    U
        The rows of the formulation's field ``unlabelled``, in the coordinates of X.
    rows
        Where each row stands in the X that the user passed.
    """

    samples: Samples
    rows: Indices
    labels: Indices
    classes: NDArray[Any]
    #: The length that counts as 1 in X and K, for a problem that is solved in rescaled units.
    unit: float | None = None
    #: The point that has been subtracted from the rows of X, if any.
    origin: Floats | None = None
    #: What stands in for X and U: the rows in another basis, or a symbol.
    substitute: Any = None

    def __post_init__(self) -> None:
        for array in (self.rows, self.labels, self.classes):
            frozen(array)

    @classmethod
    def of(cls, samples: Samples, *, multiclass: bool = False) -> "Data":
        """All rows of positive weight. There must be two classes, or more if ``multiclass``."""
        labels = samples.labels[samples.kept]
        if not samples.labelled:
            return cls(samples, samples.kept, labels, samples.classes)
        present = np.bincount(labels, minlength=len(samples.classes)) > 0
        classes = samples.classes[present]
        if len(classes) < 2:
            where = "y has" if present.all() else "The rows of positive weight have"
            raise ValueError(
                f"{where} only one class, {classes.tolist()[0]!r}. Include rows of another class."
            )
        fractional = classes.dtype.kind == "f" and (classes % 1).any()
        if fractional and len(classes) > (max(len(labels) / 2, 10) if multiclass else 2):
            raise ValueError(
                f"y has {len(classes):,} different real values, but it must hold class labels. To "
                "use numbers in a statement, pass them as side= and read data.side."
            )
        if len(classes) > 2 and not multiclass:
            shown = ", ".join(map(repr, classes[:5].tolist())) + ", ..." * (len(classes) > 5)
            raise ValueError(
                f"y has {len(classes)} classes ({shown}), but this problem is for two. Select the "
                "rows of two classes, or use cc.SVC or cc.Classifier, which combine such problems."
            )
        return cls(samples, samples.kept, (np.cumsum(present) - 1)[labels], classes)

    def subset(self, keep: Any) -> "Data":
        """The same problem on some of these rows, given as a mask or as sorted positions."""
        return dataclasses.replace(self, rows=self.rows[keep], labels=self.labels[keep])

    def pair(self, first: int, second: int) -> "Data":
        """The rows of two classes, given by index. The second is +1."""
        keep = (self.labels == first) | (self.labels == second)
        labels = (self.labels[keep] == second).astype(np.intp)
        return Data(self.samples, self.rows[keep], labels, self.classes[[first, second]])

    def against_rest(self, chosen: int) -> "Data":
        """All rows, with one class as True (+1) and every other as False."""
        labels = (self.labels == chosen).astype(np.intp)
        return Data(self.samples, self.rows, labels, np.array([False, True]))

    def rescaled(self, unit: float) -> "Data":
        """The same rows, centred where that is allowed, with lengths divided by ``unit``.

        If there are more features than rows, the coordinates are along the axes of ``span``.
        """
        data = dataclasses.replace(self, unit=unit)
        vars(data)["space"] = self.space
        return data

    def centred(self) -> "Data":
        """The same rows, less the middle of each feature that lies far from zero."""
        if self.offset <= FAR:
            return self
        low, high = self._ranges
        # Numbers that are so close to each other subtract exactly.
        far = np.maximum(-low, high) > 3 * (high - low)
        data = dataclasses.replace(self, origin=frozen(np.where(far, (low + high) / 2, 0.0)))
        vars(data)["space"] = self.space
        return data

    @cached_property
    def _ranges(self) -> tuple[Floats, Floats]:
        return column_ranges(self.X)

    @cached_property
    def offset(self) -> float:
        """The largest ratio of a feature's size to its range, and at least 1.

        Terms in such a feature are that much larger than anything that they say about the rows.
        """
        if not isinstance(self.space, FeatureSpace):
            return 1.0
        low, high = self._ranges
        size = np.maximum(-low, high)
        varies = high - low > 16 * EPS * size
        return float(np.max(size[varies] / (high - low)[varies], initial=1.0))

    @property
    def n(self) -> int:
        return len(self.rows)

    @property
    def d(self) -> int:
        return int(self.X.shape[1])

    @property
    def symbolic(self) -> bool:
        """Whether X is only a symbol."""
        return not isinstance(self.substitute, np.ndarray | None)

    def unread(self, substitute: Any = None) -> "Data":
        """A copy that has given out nothing yet, with a substitute for X if one is given."""
        data = dataclasses.replace(self, substitute=substitute)
        vars(data).update(space=self.space, joint_space=self.joint_space)
        return data

    @contextmanager
    def showing(self, view: Floats) -> Iterator[None]:
        """Give out this view of X for a while."""
        plain, vars(self)["X"] = self.X, view
        try:
            yield
        finally:
            vars(self)["X"] = plain

    def has_given_out(self, name: str) -> bool:
        """Whether ``y``, ``weight`` or ``K`` has been read."""
        return name in vars(self)

    def without_symbol(self) -> "Data":
        return self.unread() if self.symbolic else self

    def with_free_intercept(self, free: bool) -> "Data":
        """A copy whose space may be centred, or may not."""
        samples = self.samples if free == self.samples.centred else self.samples.counterpart
        return dataclasses.replace(self, samples=samples)

    def about_origin(self) -> "Data":
        """These rows for a problem with no free intercept, whose space must not be centred."""
        space = self.space
        centre = space.centre if isinstance(space, FeatureSpace) else space.centred_on
        return self if centre is None else self.with_free_intercept(False)

    @property
    def kernel(self) -> Kernel:
        return self.samples.format.kernel

    @property
    def linear(self) -> bool:
        """Whether X is the user's own features."""
        return isinstance(self.space, FeatureSpace) and self.space.lift is None

    @cached_property
    def y(self) -> Floats:
        if len(self.classes) > 2:
            raise ValueError("data.y is -1 or +1 for two classes. With more, use data.labels.")
        return frozen(2.0 * self.labels - 1)

    @cached_property
    def weight(self) -> Floats:
        return frozen(self.samples.weight[self.rows])

    @cached_property
    def positions(self) -> Indices:
        """Where each row stands in the space that all problems on these samples share."""
        kept = self.samples.kept
        return self.rows if len(kept) == len(self.samples) else np.searchsorted(kept, self.rows)

    @cached_property
    def space(self) -> FeatureSpace | KernelSpace:
        whole = self.samples.space
        return whole if self.n == len(whole) else whole.take(self.positions)

    @property
    def wide(self) -> bool:
        """Whether the rows have dense coordinates, and more of them than there are rows."""
        space = self.samples.space
        dense = isinstance(space, FeatureSpace) and not sp.issparse(space.Z)
        return dense and space.points.width > self.n

    @cached_property
    def span(self) -> tuple[Floats, Floats]:
        """For wide data, orthonormal axes Q that span the rows, and the rows' coordinates Z Q."""
        Q, R = qr(self.space.points.values.T, mode="economic", check_finite=False)
        return Q, R.T

    @cached_property
    def X(self) -> Matrix:
        if self.substitute is not None:
            return self.substitute if self.symbolic else self.substitute[: self.n]
        space = self.space
        if self.origin is not None:
            return frozen(shifted(dataclasses.replace(self, origin=None).X, self.origin))
        if self.unit is not None and self.wide:
            return self.span[1] / self.unit
        if self.unit is not None:
            return (space.Z if isinstance(space, FeatureSpace) else space.coordinates()) / self.unit
        if self.linear:
            inputs = self.samples.inputs
            return inputs if self.n == len(self.samples) else frozen(inputs[self.rows])
        return frozen(self.joint_space.coordinates()[: self.n])

    @cached_property
    def joint_space(self) -> FeatureSpace | KernelSpace:
        """The space of these rows and then the unlabelled ones, whose coordinates X and U are."""
        if self.samples.unlabelled is None:
            return self.space
        whole = self.samples.space
        return whole.take(np.r_[self.positions, len(self.samples.kept) : len(whole)])

    @cached_property
    def U(self) -> Matrix:
        if self.samples.unlabelled is None:
            raise ValueError("data.U holds the rows of a field named unlabelled. Give it some.")
        if self.substitute is not None:
            return np.asarray(self.substitute)[self.n :]
        rows = self.samples.unlabelled if self.linear else self.joint_space.coordinates()[self.n :]
        return frozen(shifted(rows, self.origin))

    @cached_property
    def side(self) -> Any:
        if self.samples.side is None:
            raise ValueError(
                "The statement reads data.side, but none was given. Pass side=, an array or a "
                "data frame with a row per sample."
            )
        return side_rows(self.samples.side, self.rows)

    @cached_property
    def K(self) -> Floats:
        space = self.space
        if isinstance(space, FeatureSpace):
            return frozen(dataclasses.replace(space, points=Linear().place(self.X)).gram())
        gram = space.gram()
        return frozen((gram + gram.T) / (2 * (self.unit or 1.0) ** 2))

    def spread(self, values: Floats, fill: float = 0.0) -> Floats:
        """A value per row here, as a read-only value per row of the user's X."""
        result = np.full((len(self.samples), *values.shape[1:]), fill)
        result[self.rows] = values
        return frozen(result)

    def __repr__(self) -> str:
        return f"Data({self.n} rows, classes {self.classes.tolist()}, kernel {self.kernel!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        # Matrices that were built on demand are left behind.
        return Data, (self.samples, self.rows, self.labels, self.classes, self.unit, self.origin)
