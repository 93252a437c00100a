"""Bundles the shared library, which PyInstaller's import analysis cannot see."""

from PyInstaller.utils.hooks import collect_dynamic_libs

binaries = collect_dynamic_libs("bobbin", search_patterns=["libbobbin.*", "bobbin.dll"])
