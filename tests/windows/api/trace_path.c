/* The encoding of a trace's path. */
#include <stdio.h>
#include <wchar.h>
#include <windows.h>

#include "harness.h"

TEST(trace_path_is_utf8) {
    bobbin_pool *pool = create_fixed_pool(1);
    CHECK_OK(bobbin_pool_start_trace(pool, 16));
    char path[2 * MAX_PATH];
    snprintf(path, sizeof path, "%s\xff", get_temporary_file());
    CHECK_INVALID(bobbin_pool_write_trace(pool, path), "UTF-8");
    snprintf(path, sizeof path, "%s\xe7\xb3\xb8.json", get_temporary_file());
    CHECK_OK(bobbin_pool_write_trace(pool, path));
    wchar_t wide_path[2 * MAX_PATH];
    CHECK(MultiByteToWideChar(CP_ACP, 0, get_temporary_file(), -1, wide_path, MAX_PATH));
    CHECK(DeleteFileW(wcscat(wide_path, L"\u7cf8.json")));
    verify_and_free_pool(pool);
}
