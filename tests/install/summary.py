"""A pytest plugin that prints the same summary line as the project's other test runners."""


def pytest_unconfigure(config):
    reports = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors = (len(reports.get(kind, ())) for kind in ("passed", "failed", "error"))
    print(f"{passed} passed, {failed + errors} failed")
