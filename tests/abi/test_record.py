"""The header matches the ABI record, and the comparison distinguishes breaks from additions."""

from pathlib import Path

import pytest
import record
from header import describe_abi

TEST_DIRECTORY = Path(__file__).parent

SAMPLE = """
#include <stddef.h>
#include <stdint.h>
#define BOBBIN_LIMIT -3
#define BOBBIN_TWICE(n) ((n) * 2)
typedef struct bobbin_handle bobbin_handle;
typedef void (*bobbin_callback)(void *arg);
typedef struct bobbin_settings {
    size_t size;
    int32_t low;
    int32_t high;
    void (*hook)(int32_t index);
    int32_t last;
} bobbin_settings;
int32_t bobbin_run(bobbin_handle *handle, const char *name);
"""


def test_header_keeps_the_recorded_abi():
    recorded = record.read_record(TEST_DIRECTORY / "record.txt")
    kinds = {line.split()[0] for line in recorded}
    assert kinds == {"constant", "field", "function", "macro", "struct", "typedef"}
    assert (
        record.find_breaking_changes(
            recorded, describe_abi(TEST_DIRECTORY.parents[1] / "include/bobbin.h")
        )
        == []
    )


@pytest.fixture(scope="module")
def compare_edited_header(tmp_path_factory):
    header = tmp_path_factory.mktemp("abi") / "sample.h"
    header.write_text(SAMPLE)
    recorded = describe_abi(header)

    def compare(old, new):
        assert SAMPLE.count(old) == 1
        header.write_text(SAMPLE.replace(old, new))
        return record.find_breaking_changes(recorded, describe_abi(header))

    return compare


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("bobbin_run", "bobbin_start", "function bobbin_run was removed"),
        ("int32_t bobbin_run", "int64_t bobbin_run", "function bobbin_run changed"),
        ("const char *name", "char *name", "function bobbin_run changed"),
        ("*name)", "*name, int32_t flags)", "function bobbin_run changed"),
        ("(void *arg)", "(int32_t arg)", "typedef bobbin_callback changed"),
        ("#define BOBBIN_LIMIT -3", "", "constant BOBBIN_LIMIT was removed"),
        ("-3", "-4", "constant BOBBIN_LIMIT changed from `int32 -3` to `int32 -4`"),
        ("-3", "INT64_C(-3)", "constant BOBBIN_LIMIT changed"),
        ("* 2", "* 3", "macro BOBBIN_TWICE changed"),
        ("int32_t high;", "", "field bobbin_settings.high was removed"),
        ("int32_t high;", "uint32_t high;", "field bobbin_settings.high changed"),
        ("(int32_t index)", "(void)", "field bobbin_settings.hook changed"),
        ("int32_t low;", "size_t extra; int32_t low;", "from `int32_t at 8` to `int32_t at 16`"),
        ("int32_t last;", "", "struct bobbin_settings changed from `32 bytes` to `24 bytes`"),
        ("int32_t last;", "int32_t last, padding;", "bobbin_settings.padding was added inside"),
    ],
)
def test_change_or_removal_is_reported(compare_edited_header, old, new, expected_message):
    assert expected_message in "\n".join(compare_edited_header(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("*name);", "*name); void bobbin_stop(void);"),
        ("*name);", "*name); typedef struct bobbin_new { size_t size; } bobbin_new;"),
        ("-3", "-3\n#define BOBBIN_OTHER 1"),
        ("int32_t last;", "int32_t last; int64_t later;"),
        ("*name)", "*label /* renamed */)"),
        ("-3", "(-1 - 2)"),
    ],
)
def test_addition_or_equivalent_spelling_is_not_reported(compare_edited_header, old, new):
    assert compare_edited_header(old, new) == []
