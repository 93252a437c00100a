"""The entry point through which PyInstaller finds the package's hook."""

import os


def get_hook_dirs() -> list[str]:
    return [os.path.dirname(__file__)]
