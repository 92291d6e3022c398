"""Process-wide settings that shorten a command's start-up, and a log message when numba has to compile."""

import atexit
import gc
import logging
import os
import shutil
import sys
import tempfile

# Imports allocate many objects and no garbage, so the default threshold would cause useless collections.
_GC_THRESHOLD_OBJECTS = 100_000

log = logging.getLogger("marginstream")


def prepare_process() -> None:
    """Call once, before any heavy import, and only if the process runs nothing but the command."""
    gc.set_threshold(_GC_THRESHOLD_OBJECTS)
    atexit.register(gc.freeze)  # Skips the full collection at exit.
    _hide_pandas_from_pyarrow()
    is_cache_writable = _is_kernel_cache_writable()
    if not is_cache_writable:
        _use_temporary_kernel_cache()
    _log_first_compilation(is_cache_persistent=is_cache_writable)


def _hide_pandas_from_pyarrow() -> None:
    """pyarrow tries to import pandas once, for its first array. That would add 50% to a short run's time."""
    import pyarrow as pa

    class PandasBlocker:
        def find_spec(self, name: str, path: object, target: object = None) -> None:
            if name == "pandas":
                raise ModuleNotFoundError(name)

    blocker = PandasBlocker()
    sys.meta_path.insert(0, blocker)
    pa.array([0])
    sys.meta_path.remove(blocker)


def _is_kernel_cache_writable() -> bool:
    """``njit(cache=True)`` raises if numba can write neither beside the source nor to a cache directory."""
    import numba

    try:
        numba.njit(cache=True)(prepare_process)  # Any function will do, since it is never compiled.
    except RuntimeError:
        return False
    return True


def _use_temporary_kernel_cache() -> None:
    from marginstream.cluster.numeric.numba_internals import reload_environment_variables

    cache_directory = tempfile.mkdtemp(prefix="marginstream-")
    atexit.register(shutil.rmtree, cache_directory, ignore_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = cache_directory
    reload_environment_variables()


def _log_first_compilation(*, is_cache_persistent: bool) -> None:
    """Listen with numba's documented event API. The event occurs only for a kernel that is not cached."""
    from numba.core import event

    advice = "later runs skip it" if is_cache_persistent else "NUMBA_CACHE_DIR can keep the result"

    class CompilationListener(event.Listener):
        has_logged = False

        def on_start(self, compile_event: event.Event) -> None:
            if not self.has_logged:
                self.has_logged = True
                log.info("Compiling for this machine. This takes some seconds, and %s.", advice)

        def on_end(self, compile_event: event.Event) -> None:
            pass

    event.register("numba:compile", CompilationListener())
