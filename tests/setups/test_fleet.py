"""A test's processes keep to the test's own folder."""

from tests.support import scripts


def test_a_forked_process_has_its_fleets_temporary_folder(fleet):
    fleet.configure()
    fleet.script(scripts.note_temporary_folder)
    assert fleet.wait_for_note("temporary_folder")["path"] == str(fleet.folder / "tmp")
