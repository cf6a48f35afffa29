import pytest

from fedsim.data.source.formatting import normalise


@pytest.mark.parametrize(
    "text",
    [
        "kernel void f(global int*a){a[0]=1+2;}",
        "/* MIT */\n\nkernel void f(\n\tglobal int * a)  // in\n\n{\n\n a[0] =\n 1/**/+ 2;\n}\n",
    ],
)
def test_two_ways_of_writing_a_kernel_give_one_text(text):
    assert normalise(text, "opencl") == "kernel void f(global int *a) {\n  a[0] = 1 + 2;\n}\n"


def test_comments_go_from_directives_and_stay_in_strings():
    text = '#define U "http://a/*b*/" // why\n#define N 1 /* it\'s\n long */ + 2\nint/**/x;'
    assert normalise(text, "glsl") == '#define U "http://a/*b*/"\n#define N 1 + 2\nint x;\n'


def test_a_macro_that_ends_in_a_blank_line_does_not_swallow_the_next():
    assert normalise("#define A 1 \\\n\nint x;\n", "opencl") == "#define A 1\nint x;\n"


def test_solidity_keeps_its_operators_and_strings():
    text = "///\ncontract C {\n\n\tmapping(uint  => uint) m; // it's\n string s = 'a//b  {';\n    }"
    expected = "contract C {\n  mapping(uint => uint) m;\n  string s = 'a//b  {';\n}\n"
    assert normalise(text, "solidity") == expected


def test_python_loses_comments_and_docstrings_but_not_what_strings_hold():
    text = '"""Doc."""\ndef f( a ):\n\t"doc"\n\n\nx = """#\n\n"""  # why\n'
    assert normalise(text, "python") == "def f(a):\n    pass\nx = '#\\n\\n'\n"
