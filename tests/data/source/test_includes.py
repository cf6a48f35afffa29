import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsim.data.source.includes import Includes
from fedsim.data.source.outcomes import MAX_FILE_BYTES, MAX_INCLUDE_DEPTH, Rejected


def inline(files, language="opencl"):
    return Includes(language, files, files.__getitem__).inline(next(iter(files)))


@given(st.lists(st.lists(st.integers(0, 5), max_size=4), min_size=6, max_size=6))
def test_each_file_that_is_reached_appears_once_whatever_the_cycles(edges):
    files = {
        f"{n}.h": "".join(f'#include "{m}.h"\n' for m in targets) + f"file{n}"
        for n, targets in enumerate(edges)
    }
    reached = {0}
    for _ in edges:
        reached |= {m for n in reached for m in edges[n]}
    assert sorted(inline(files).split()) == [f"file{n}" for n in sorted(reached)]


def test_the_nearest_header_of_a_name_is_taken():
    files = {"a/src/k.cl": "#include <t.h>\n", "t.h": "top", "a/inc/t.h": "near", "b/t.h": "far"}
    assert inline(files).split() == ["near"]
    assert inline(files | {"a/src/t.h": "beside"}).split() == ["beside"]


@pytest.mark.parametrize("name", ["../t.h", "/t.h", "missing.h", "other/t.h"])
def test_an_include_that_is_not_in_the_repository_stays(name):
    assert inline({"k.cl": f'#include "{name}"\n', "t.h": "x"}) == f'#include "{name}"\n'


def test_an_include_in_a_comment_is_not_one():
    text = '/*\n#include "t.h"\n*/\n// #include "t.h"\n'
    assert inline({"k.frag": text, "t.h": "x"}, "glsl") == text


def test_solidity_imports_are_inlined_unless_they_rename():
    files = {
        "s/A.sol": "import '../B.sol';import {\nC} from \"./C.sol\";import {D as E} from 'D.sol';",
        **{"B.sol": "b", "s/C.sol": "c", "D.sol": "d"},
    }
    assert inline(files, "solidity") == "b\nc\nimport {D as E} from 'D.sol';"


def test_python_is_never_inlined():
    text = 'import b\n#include "b.py"\n'
    assert inline({"a.py": text, "b.py": "x"}, "python") == text


def test_depth_and_size_are_limited():
    chain = {f"{n}.h": f'#include "{n + 1}.h"\n' for n in range(MAX_INCLUDE_DEPTH + 2)}
    with pytest.raises(Rejected, match="nested too deeply"):
        inline(chain)
    half = "x" * (MAX_FILE_BYTES // 2)
    with pytest.raises(Rejected, match="too large"):
        inline({"k.cl": '#include "a.h"\n#include "b.h"\n', "a.h": half, "b.h": half})
