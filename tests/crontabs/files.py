"""Writes crontab files, and loads them as a beat does."""

from celery import Celery

from celery_crond.settings import Settings
from celery_crond.sources.configuration import load_catalog


def make_settings(*paths, system=False, **conf):
    app = Celery("shop", set_as_current=False)
    app.conf.update(conf)
    app.conf["crond_system_crontabs" if system else "crond_crontabs"] = list(paths)
    return Settings(app)


def load(*paths, **conf):
    return load_catalog(make_settings(*paths, **conf)).checked()


def save(folder, text, name="crontab"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(text.encode())
    return folder / name


def replace_by_rename(path, text):
    save(path.parent, text, f".{path.name}.new").rename(path)


def swap_config_map(folder, generation, **texts):
    """As Kubernetes does it: each file is a link through `..data`, and only that link changes."""
    folder.mkdir(exist_ok=True)
    for name, text in texts.items():
        save(folder / f"..{generation}", text, name)
    (folder / "..data_tmp").symlink_to(f"..{generation}")
    (folder / "..data_tmp").rename(folder / "..data")
    for name in texts:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
