"""When a changed file is read again, and when its last good version stays."""

import shutil

import pytest

from celery_crond.sources.catalog import Catalog
from celery_crond.sources.crontab_watch import SETTLE, CrontabWatcher, request_reload
from celery_crond.sources.crontab_zone import ZoneCheck
from tests.crontabs.files import make_settings, replace_by_rename, save, swap_config_map

pytestmark = pytest.mark.untimed


class Watcher(CrontabWatcher):
    def __init__(self, *paths):
        super().__init__(make_settings(*paths), Catalog(), ZoneCheck(is_zone_given=False))
        self.now = 0

    def settle(self):
        """Lets the files stand still, and gives the commands that are then in use."""
        for _ in range(2):
            self.now += 2 * SETTLE
            self.look(self.now)
        return self.commands

    @property
    def commands(self):
        return [job.action.script for job in self.loaded.catalog.jobs.values()]


def test_an_edit_in_place_a_rename_and_a_swapped_link_are_all_seen(tmp_path):
    file, config_map = save(tmp_path, "@daily a1\n"), tmp_path / "map"
    swap_config_map(config_map, 1, jobs="@daily b1\n")
    swap_config_map(tmp_path / "other", 1, jobs="@daily c1\n")
    watcher = Watcher(file, config_map, tmp_path / "other" / "jobs")
    file.write_text("@daily a2\n")
    assert watcher.settle() == ["a2", "b1", "c1"]
    replace_by_rename(file, "@daily a3\n")
    assert watcher.settle() == ["a3", "b1", "c1"]
    swap_config_map(config_map, 2, jobs="@daily b2\n", more="@daily b3\n")
    swap_config_map(tmp_path / "other", 2, jobs="@daily c2\n")
    assert watcher.settle() == ["a3", "b2", "b3", "c2"]
    swap_config_map(config_map, 3, more="@daily b3\n")
    assert watcher.settle() == ["a3", "b3", "c2"]
    assert watcher.loaded.refusals == ()


def test_a_file_is_not_read_while_it_is_being_written(tmp_path):
    watcher = Watcher(file := save(tmp_path, "@daily a\n@daily b\n"))
    for second, text in enumerate(["", "@daily a\n", "@daily a\n@daily b\n@daily c\n"]):
        file.write_text(text)
        watcher.look(second * SETTLE * 2)
        watcher.look(second * SETTLE * 2 + SETTLE / 2)
        assert (watcher.commands, watcher.loaded.refusals) == (["a", "b"], ())
        assert watcher.has_unread_change()
    watcher.now = 100
    assert watcher.settle() == ["a", "b", "c"]
    assert not watcher.has_unread_change()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        (" \r\n", "it is empty"),
        ("@daily rm -r /tm", "it ends in the middle of a line"),
        ("@daily b\n0 42 * * * c\n", "2: hour 42 is out of range"),
        ("# crond: tmeout=1\n@daily b\n", "1: `# crond:` has no key"),
        ("TZ=Asia/Tokyo\n@daily b\n", "CRON_TZ"),
        (None, "No such file"),
    ],
)
def test_a_bad_edit_keeps_the_last_good_version_and_says_why(tmp_path, text, cause):
    watcher = Watcher(file := save(tmp_path, "@daily a\n"))
    catalog = watcher.loaded.catalog
    file.unlink() if text is None else file.write_text(text)
    assert watcher.settle() == ["a"]
    assert watcher.loaded.catalog is catalog
    assert watcher.loaded.refusal.startswith(str(file)) and cause in watcher.loaded.refusal
    file.write_text("# No jobs.\n")
    assert (watcher.settle(), watcher.loaded.refusal) == ([], None)


def test_a_file_that_never_had_a_last_newline_needs_none(tmp_path):
    watcher = Watcher(file := save(tmp_path, "@daily a"))
    file.write_text("@daily b")
    assert watcher.settle() == ["b"]


def test_a_broken_file_holds_up_no_other_and_a_folder_that_is_gone_removes_no_job(tmp_path):
    folder = tmp_path / "cron.d"
    save(folder, "@daily a1\n", "a")
    save(folder, "@daily b1\n", "b")
    watcher = Watcher(folder)
    save(folder, "daily a2\n", "a")
    save(folder, "@daily b2\n", "b")
    save(folder, "daily c1\n", "c")
    assert watcher.settle() == ["a1", "b2"]
    assert len(watcher.loaded.refusals) == 2
    shutil.rmtree(folder)
    assert watcher.settle() == ["a1", "b2"]


def test_a_name_that_moves_out_of_a_broken_file_is_not_taken_twice(tmp_path):
    save(tmp_path, "@daily a1\n", "a")
    save(tmp_path, "# crond: name=x\n@daily b1\n", "b")
    watcher = Watcher(tmp_path)
    save(tmp_path, "# crond: name=x\n@daily a2\n", "a")
    save(tmp_path, "broken\n", "b")
    assert watcher.settle() == ["a1", "b1"]
    assert any("another job is named 'x'" in cause for cause in watcher.loaded.refusals)


def test_a_reload_can_be_asked_for(tmp_path):
    watcher = Watcher(save(tmp_path, "@daily a\n"))
    request_reload()
    assert watcher.has_unread_change()
    assert watcher.settle() == ["a"] and not watcher.has_unread_change()
