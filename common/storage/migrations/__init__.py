"""Migrate the contents of an older model file to the current format.

The module `format_N` converts format N to format N + 1. It works on plain records, before any class
is instantiated, so the rest of the code handles only the current format. Once format N + 1 is
released, the behavior of that step must not change.
"""

from typing import Any

from common.storage.migrations.format_1 import migrate_from_format_1
from common.storage.migrations.format_2 import migrate_from_format_2
from common.storage.migrations.format_3 import migrate_from_format_3

MIGRATION_STEPS = [migrate_from_format_1, migrate_from_format_2, migrate_from_format_3]
FORMAT_VERSION = len(MIGRATION_STEPS) + 1


def migrate(contents: Any, version: int) -> Any:
    """Return the record tree `contents` converted from format `version` to FORMAT_VERSION."""
    for step in MIGRATION_STEPS[version - 1 :]:
        contents = step(contents)
    return contents
