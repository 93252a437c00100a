import subprocess


def run_file_sizes(examples_directory, paths):
    command = [examples_directory / "file_sizes", *paths]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_sizes_are_printed_in_argument_order(examples_directory, tmp_path):
    paths = [tmp_path / f"file {size}" for size in range(200)]
    for size, path in enumerate(paths):
        path.write_bytes(bytes(size))
    result = run_file_sizes(examples_directory, paths)
    assert result.stdout.splitlines() == [f"{size} {path}" for size, path in enumerate(paths)]
    assert result.returncode == 0


def test_missing_file_is_reported_without_affecting_other_files(examples_directory, tmp_path):
    (tmp_path / "present").write_text("abc")
    result = run_file_sizes(examples_directory, [tmp_path / "missing", tmp_path / "present"])
    assert result.stdout == f"3 {tmp_path}/present\n"
    assert result.stderr == f"file_sizes: {tmp_path}/missing: No such file or directory\n"
    assert result.returncode == 1
