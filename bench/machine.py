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
# AMD's processors all call themselves EPYC in a virtual machine.
FAMILIES = {"AMD EPYC, family 25, model 1": "Zen 3", "AMD EPYC, family 26": "Zen 5"}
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

    cpu = dict(re.findall(r"^([a-z ]+?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    blas = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    model = cpu.get("model name", platform.machine())
    return {
        "CPU": f"{model}, family {cpu.get('cpu family')}, model {cpu.get('model')}, {THREADS} threads",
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


def of_case(saved, name):
    """The machine of one case in a file of results. A file keeps the cases that were not run again."""
    others = (each["machine"] for each in saved.get("elsewhere", []) if name in each["cases"])
    return next(others, saved["machine"])


def processor(facts):
    model = facts["CPU"].rpartition(", ")[0]
    return FAMILIES.get(model) or FAMILIES.get(model.partition(", model")[0], model)


def label(facts):
    """The release, the processor and the threads."""
    release, threads = facts["Packages"].partition(",")[0], facts["CPU"].rpartition(", ")[2]
    return f"{release}, {processor(facts)}, {threads.replace('1 threads', '1 thread')}"
