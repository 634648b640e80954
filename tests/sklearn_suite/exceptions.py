"""Runs the tests of another library, and marks those which nearkin does not pass."""

import os
import sys

import pytest


def run(plugin, modules):
    """`plugin` names the module that puts nearkin in place, in each of pytest's processes."""
    os.environ["PYTHONHASHSEED"] = "0"  # so that each collects the tests in the same order
    sys.exit(pytest.main(["-p", plugin, "-p", "no:cacheprovider", "--pyargs", *modules, *sys.argv[1:]]))


class Exceptions:
    """Each maps a test's name to the reason. Those in `different` run, and must fail on what they assert."""

    def __init__(self, left_out, different):
        self.left_out = left_out
        self.different = different

    def pytest_collection_modifyitems(self, items):
        for item in items:
            if reason := self.left_out.get(item.originalname):
                item.add_marker(pytest.mark.skip(reason=reason))
            if reason := self.different.get(item.originalname) or self.different.get(item.name):
                failures = AssertionError, pytest.fail.Exception
                item.add_marker(pytest.mark.xfail(reason=reason, raises=failures, strict=True))
