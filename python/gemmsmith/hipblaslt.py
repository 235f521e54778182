"""The `hipBlasLt` benchmark class, on gemmsmith-bench or on AMD's hipblaslt-bench.

It measures D = activation(alpha * op(A) * op(B) + beta * C + bias), with column-major matrices. The names
are those of the wrapper that it replaces.
"""

import os
import shlex
import shutil
import subprocess
from itertools import pairwise

from . import _programs
from ._core import Error

__all__ = ["BenchError", "hipBlasLt", "simpleGemmBenchmark"]

_TYPES = {8: "i8_r", 16: "f16_r", 32: "f32_r"}
_COMPUTE_TYPES: dict[str | int, str] = {
    **{name: name for name in ("f32_r", "xf32_r", "i32_r", "f32_f16_r", "f32_bf16_r")},
    **{8: "i32_r", "i8_r": "i32_r", "32i": "i32_r", "c_i32_r": "i32_r"},
    **{16: "f32_f16_r", "f16_r": "f32_f16_r", "bf16_r": "f32_bf16_r", 32: "f32_r"},
}
_REAL_COLUMNS = ("alpha", "beta", "us", "Gflops", "GB/s", "norm_error", "atol", "rtol")


class BenchError(Error):
    """The bench could not be started, failed, found no solution or got a wrong result."""


def _last_result(output: str) -> dict[str, str]:
    lines = output.splitlines()
    for header, values in reversed(list(pairwise(lines))):
        names = header.split("]")[-1].lstrip(":").strip().split(",")
        cells = values.strip().split(",")
        if "transA" in names and len(names) == len(cells):
            return dict(zip(names, cells, strict=True))
    return {}


def _typed(column: str, text: str) -> str | float | int:
    if text.isdecimal() and not column.endswith(_REAL_COLUMNS):
        return int(text)
    try:
        return float(text)
    except ValueError:
        return text


def _require_count(name: str, value: int, least: int) -> None:
    if not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{name} is {value!r}, but must be a whole number from {least} up")


class hipBlasLt:
    """Describes one product, runs it, and shows the results.

    `gpuName` is only displayed. `bench` is the path or the name of another bench, such as
    "hipblaslt-bench". `device` is a GPU's number, or for our bench "cpu".
    """

    supportedPrecisions = tuple(_TYPES)
    supportedActivations = ("none", "gelu", "relu", "swish", "clamp")

    def __init__(
        self,
        gpuName: str = "",
        *,
        bench: str | os.PathLike[str] | None = None,
        device: int | str | None = None,
    ) -> None:
        self.gpuName = gpuName
        self.bench = bench
        self.device = device
        self.matrixDimensions: dict[str, tuple[int, int]] = {}
        self.matrixPrecision = dict.fromkeys("ABCD", "f32_r")
        self.transpose = {"A": False, "B": False}
        self.alpha = 1.0
        self.beta = 1.0
        self.activation = "none"
        self.computePrecision = ""
        self.biasPrecision = ""
        self.biasSource = ""
        self.batchSize = 1
        self.command = ""
        self.results = ""
        self._outputs_follow_inputs = True

    def specifyMatrix(
        self,
        matrixName: str,
        rows: int,
        cols: int,
        precision: int,
        transpose: bool = False,
        bfloat: bool = False,
    ) -> None:
        """A is m by k and B is k by n, whether or not they are stored transposed.

        C and D have the inputs' type (i32 for i8, and f32 for mixed ones), unless one of them is specified.
        To change k, specify both A and B again.
        """
        name = matrixName.upper()
        if name not in self.matrixPrecision:
            raise KeyError(f"the matrix is {matrixName!r}, but must be A, B, C or D")
        _require_count("rows", rows, 1)
        _require_count("cols", cols, 1)
        dtype = self.convertPrecision(precision, bfloat)
        dimensions = self.matrixDimensions | {name: (int(rows), int(cols))}
        if name in "CD":
            if transpose:
                raise ValueError(f"{name} cannot be transposed")
            self._outputs_follow_inputs = False
            # The bench wants C and D of one type, so the first of them sets both.
            outputs = {other for other in "CD" if other not in self.matrixDimensions} | {name}
            self.matrixPrecision |= dict.fromkeys(outputs, dtype)
        else:
            if "A" in dimensions and "B" in dimensions and not self._is_complete():
                self._sizes(dimensions)
            self.matrixPrecision[name] = dtype
            self.transpose[name] = transpose
        self.matrixDimensions = dimensions
        if self._outputs_follow_inputs:
            a, b = self.matrixPrecision["A"], self.matrixPrecision["B"]
            output = "f32_r" if a != b else "i32_r" if a == "i8_r" else a
            self.matrixPrecision |= {"C": output, "D": output}

    def addBias(self, precision: int, bfloat: bool = False, source: str = "d") -> None:
        if source not in ("a", "b", "d"):
            raise ValueError(f"the bias's source is {source!r}, but must be a, b or d")
        self.biasPrecision = self.convertPrecision(precision, bfloat)
        self.biasSource = source

    def setActivation(self, activationFunction: str) -> None:
        if activationFunction.lower() not in self.supportedActivations:
            raise ValueError(
                f"the activation is {activationFunction!r}, but must be one of {self.supportedActivations}"
            )
        self.activation = activationFunction.lower()

    def specifyScalars(self, alpha: float, beta: float) -> None:
        self.alpha, self.beta = float(alpha), float(beta)

    def setComputePrecision(self, precision: str | int) -> None:
        """Sums always have 32 bits: 8 stands for integers, and 16 lets f32 inputs be cut short."""
        if precision not in _COMPUTE_TYPES:
            raise ValueError(f"the precision is {precision!r}, but must be one of {list(_COMPUTE_TYPES)}")
        self.computePrecision = _COMPUTE_TYPES[precision]

    def convertPrecision(self, precision: int, bfloat: bool = False) -> str:
        if precision not in _TYPES:
            raise ValueError(f"the precision is {precision!r}, but must be one of {self.supportedPrecisions}")
        return "bf16_r" if bfloat and precision == 16 else _TYPES[precision]

    def run(self, batchSize: int = 1, validate: bool = False, warmupIterations: int = 0) -> None:
        """Raises BenchError, and then holds no results, unless the product ran and passed any check."""
        self.results = ""
        _require_count("batchSize", batchSize, 1)
        _require_count("warmupIterations", warmupIterations, 0)
        self.batchSize = batchSize
        command = [self._program(), *self._flags()]
        command += ["-j", str(warmupIterations)] if warmupIterations else []
        command += ["-v"] if validate else []
        self.command = shlex.join(command)
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        except OSError as error:
            raise BenchError(f"{command[0]} cannot be started: {error.strerror}") from error
        # AMD's bench exits with 0 when it has no solution, and when its check fails.
        result = _last_result(done.stdout)
        if done.returncode != 0 or not result:
            cause = done.stderr.strip() or done.stdout.strip()[-500:] or "no output"
            raise BenchError(f"no result (exit status {done.returncode}): {cause}\n{self.command}")
        if "failed" in (result.get("atol"), result.get("rtol")):
            raise BenchError(f"the result is wrong: norm_error is {result.get('norm_error')}\n{self.command}")
        self.results = done.stdout

    def getResultData(self, *metrics: str) -> dict[str, str | float | int]:
        """The metrics in the order given, or all of them. An unknown one raises KeyError."""
        result = _last_result(self.results)
        if not result:
            raise BenchError("there are no results: call run() first")
        data = {}
        for metric in metrics or result:
            column = "batch_count" if metric == "batchcount" else metric
            if column not in result:
                raise KeyError(f"there is no metric {metric!r}; this run has {', '.join(result)}")
            data[metric] = _typed(column, result[column])
        return data

    def showResults(self, *metrics: str) -> None:
        """Prints what was run, and the metrics."""
        data = self.getResultData(*metrics)
        ran = _last_result(self.results)
        has_bias = ran.get("bias_vector") == "1"
        types = [f"{matrix}_type" for matrix in "abcd"] + (["bias_type"] if has_bias else [])
        summary = {
            "GPU": self.gpuName or self.results.partition("Device ID 0 : ")[2].partition("\n")[0],
            "Matrix Dimensions (m,n,k)": ", ".join(ran[size] for size in "mnk"),
            "Precisions (A,B,C,D,bias)": ", ".join(ran.get(column, "?") for column in types),
            "Batch Size": ran["batch_count"],
            "Alpha": ran["alpha"],
            "Beta": ran["beta"],
            "Bias Vector": "Yes" if has_bias else "No",
            "Activation": ran.get("activation_type", self.activation),
            "Transpose (A, B)": str([ran["transA"] != "N", ran["transB"] != "N"]),
        }
        print("--------Benchmark results--------")
        for label, text in summary.items():
            print(f"{label:<26}: {text}")
        print()
        for row in (data.keys(), data.values()):
            print("".join(f"{cell!s:<19} " for cell in row).rstrip())

    def _is_complete(self) -> bool:
        a, b = self.matrixDimensions.get("A"), self.matrixDimensions.get("B")
        return a is not None and b is not None and a[1] == b[0]

    @staticmethod
    def _sizes(dimensions: dict[str, tuple[int, int]]) -> tuple[int, int, int]:
        if "A" not in dimensions or "B" not in dimensions:
            raise ValueError("specify both A and B before running")
        (m, k), (rows, n) = dimensions["A"], dimensions["B"]
        if k != rows:
            raise ValueError(f"A has {k} columns, but B has {rows} rows")
        return m, n, k

    def _program(self) -> str:
        if self.bench is None:
            return str(_programs.path_of("gemmsmith-bench"))
        return shutil.which(os.fspath(self.bench)) or os.path.abspath(self.bench)

    def _compute_type(self) -> str:
        """The bench rejects a compute type that does not suit the inputs."""
        inputs = {self.matrixPrecision["A"], self.matrixPrecision["B"]}
        if inputs == {"i8_r"}:
            return "i32_r"
        if self.computePrecision == "i32_r":
            raise ValueError("integer sums need A and B of precision 8")
        return self.computePrecision if self.computePrecision and inputs == {"f32_r"} else "f32_r"

    def _flags(self) -> list[str]:
        m, n, k = self._sizes(self.matrixDimensions)
        for name in "CD":
            if self.matrixDimensions.get(name, (m, n)) != (m, n):
                raise ValueError(f"{name} is {self.matrixDimensions[name]}, but the product is {(m, n)}")
        values = {
            "--function": "matmul",
            **{"-m": m, "-n": n, "-k": k},
            **{f"--trans{name}": "T" if self.transpose[name] else "N" for name in "AB"},
            "--lda": k if self.transpose["A"] else m,
            "--ldb": n if self.transpose["B"] else k,
            **{"--ldc": m, "--ldd": m, "--alpha": self.alpha, "--beta": self.beta},
            "--batch_count": self.batchSize,
            **{f"--{name.lower()}_type": dtype for name, dtype in self.matrixPrecision.items()},
            "--compute_type": self._compute_type(),
            "--activation_type": self.activation,
        }
        if self.device is not None:
            values["--device"] = self.device
        flags = [str(word) for pair in values.items() for word in pair]
        if self.biasPrecision:
            flags += ["--bias_vector", "--bias_type", self.biasPrecision, "--bias_source", self.biasSource]
        return flags


def simpleGemmBenchmark(gpuName: str = "", activation: str = "relu") -> hipBlasLt:
    """Runs, checks and shows a small f32 product."""
    benchmark = hipBlasLt(gpuName)
    benchmark.specifyMatrix("A", 128, 128, precision=32)
    benchmark.specifyMatrix("B", 128, 128, precision=32)
    benchmark.setActivation(activation)
    benchmark.run(validate=True)
    benchmark.showResults("hipblaslt-Gflops", "hipblaslt-GB/s", "us", "CPU-Gflops", "CPU-us")
    return benchmark
