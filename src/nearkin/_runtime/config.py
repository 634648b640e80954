"""Settings that hold for the whole process."""

from nearkin import __version__
from nearkin._core.simd.cpu import supported
from nearkin._runtime import progress, simd
from nearkin._runtime.threads import thread_count


def show_config() -> None:
    """Print the version, the instruction set in use and the default number of threads."""
    print(f"nearkin {__version__}")
    print(f"instruction set: {simd.name} (supported: {', '.join(simd.usable())})")
    if left_out := [name for name in supported() if name not in simd.usable()]:
        print(f"left out of this build, though the processor has them: {', '.join(left_out)}")
    print(f"threads: {thread_count(None)}")


def set_progress(enabled: bool) -> None:
    """Switch progress bars on or off. They start on, unless the variable NEARKIN_PROGRESS is 0."""
    progress.enabled = enabled
