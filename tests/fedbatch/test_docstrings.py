"""The examples in the docstrings of public names run."""

import doctest

import pytest

import fedbatch

EXAMPLES = {
    name: test
    for name in fedbatch.__all__
    for test in doctest.DocTestFinder(recurse=False).find(getattr(fedbatch, name), name, globs={})
    if test.examples
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs(name):
    assert not doctest.DocTestRunner().run(EXAMPLES[name]).failed
