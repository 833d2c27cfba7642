from tests.support.browser import browser_fixture  # noqa: F401
