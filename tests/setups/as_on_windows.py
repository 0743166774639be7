"""Uses locks and a timeout on what is Windows as far as the package can tell, and prints errors."""

import os
import signal
import sys
from importlib import import_module


def pretend_to_be_windows():
    # Celery and the libraries are loaded first, as on their own system.
    for name in "celery.app.task celery.bin.celery celery.beat filelock psutil redis".split():
        import_module(name)
    sys.platform = "win32"
    for name in ("fcntl", "pwd", "grp"):
        sys.modules[name] = None
    for name in ("register_at_fork", "fork", "posix_spawn", "getsid", "killpg", "geteuid", "pread"):
        delattr(os, name)
    for name in ("SIGURG", "SIGKILL", "SIGHUP", "SIGQUIT", "SIGCONT", "pthread_kill"):
        delattr(signal, name)


def load_the_package():
    import celery_crond.worker.gate.admission
    import celery_crond.worker.startup

    for name in celery_crond.__all__:  # Each loads on first use.
        getattr(celery_crond, name)


def use_each_decorator():
    from celery import Celery

    from celery_crond import ConfigError, FileLocker, locked, timeout

    def body():
        pass

    app = Celery(broker="memory://")
    for decorator in (locked(), timeout(5), locked(locker=FileLocker("locks"))):
        try:
            app.task(name=str(id(decorator)))(decorator(body))()
        except ConfigError as error:
            print(error)


if __name__ == "__main__":
    pretend_to_be_windows()
    load_the_package()
    use_each_decorator()
