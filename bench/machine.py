"""The environment in which every contender is at its best, and a record of it."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

THREADS = len(os.sched_getaffinity(0))
PACKAGES = (
    "numpy scipy scikit-learn scikit-learn-intelex faiss-cpu pykdtree pynanoflann hnswlib imbalanced-learn "
    "rabitqlib scann pynndescent"
)
ONLY_AVX2 = {
    "NEARKIN_SIMD": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_SIMD_LEVEL": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def configure(only_avx2):
    """Call before NumPy is imported: libraries read these variables as they load."""
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.pop(name, None)
    os.environ["OMP_NUM_THREADS"] = str(THREADS)
    if only_avx2:
        os.environ.update(ONLY_AVX2)
    elif "avx512bw" in Path("/proc/cpuinfo").read_text():
        # The OpenBLAS inside the FAISS wheel does not recognise recent CPUs.
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"


def describe():
    from threadpoolctl import threadpool_info

    import nearkin

    cpu = dict(
        re.findall(r"^(model name|cpu family)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    )
    blas = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    model = cpu.get("model name", platform.machine())
    return {
        "CPU": f"{model}, family {cpu.get('cpu family')}, {THREADS} threads",
        "Python": platform.python_version(),
        "Packages": ", ".join(
            [f"nearkin {nearkin.__version__}", *(f"{name} {version(name)}" for name in PACKAGES.split())]
        ),
        "BLAS": ", ".join(
            sorted(
                f"{Path(pool['filepath']).parent.name}: {pool.get('architecture')} x {pool['num_threads']}"
                for pool in blas
            )
        ),
    }
