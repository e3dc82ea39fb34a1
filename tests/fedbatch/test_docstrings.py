"""The examples in the docstrings of public names run."""

import doctest

import pytest

import fedbatch

EXAMPLES = {
    name: test
    for name in fedbatch.__all__
    for test in doctest.DocTestFinder(recurse=False).find(
        getattr(fedbatch, name), name, globs={name: getattr(fedbatch, name)}
    )
    if test.examples
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs(name):
    assert not doctest.DocTestRunner().run(EXAMPLES[name]).failed


def test_each_public_class_and_function_has_an_example():
    assert set(fedbatch.__all__) - EXAMPLES.keys() == {"RunError", "parts"}
