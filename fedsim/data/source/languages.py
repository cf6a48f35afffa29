"""What fedsim knows of each programming language, as plain data."""

import dataclasses
import keyword


@dataclasses.dataclass(frozen=True)
class Language:
    """A programming language that --language can name."""

    name: str
    suffixes: tuple[str, ...]  # Files with these suffixes become examples.
    headers: tuple[str, ...]  # Files with these suffixes may only be included.
    searches: tuple[str, ...]  # GitHub queries that find repositories.
    words: tuple[str, ...]  # Keywords and operators, for the greedy atomizer.


def _words(*lists: str) -> tuple[str, ...]:
    """Returns the words of these space-separated lists, and the two usual indents, sorted."""
    words = " ".join(lists).split()
    return tuple(sorted({"  ", "    ", *words}))


def _sized(names: str, sizes: tuple[int, ...]) -> str:
    """Lists each type by itself and with each size, as in `int int2 int4`."""
    return " ".join(f"{name}{size}" for name in names.split() for size in ("", *sizes))


_C_OPERATORS = "++ -- << >> <= >= == != && || += -= *= /= %= &= |= ^= <<= >>="
_C_WORDS = """break case const continue default do else false for if return struct switch true void
    volatile while #define #elif #else #endif #if #ifdef #ifndef #pragma #undef defined"""

OPENCL = Language(
    "opencl",
    suffixes=(".cl", ".ocl"),
    headers=(".h", ".clh", ".hcl", ".hpp", ".inc", ".inl"),
    searches=("opencl", "topic:opencl", "language:OpenCL"),
    words=_words(
        _C_OPERATORS,
        _C_WORDS,
        _sized("char uchar short ushort int uint long ulong half float double", (2, 3, 4, 8, 16)),
        """-> __attribute__ __constant __global __kernel __local __private __read_only __write_only
        bool constant enum extern global goto image1d_t image2d_t image3d_t inline kernel local
        private read_only restrict sampler_t signed size_t sizeof static typedef union unsigned
        write_only barrier get_global_id get_global_size get_group_id get_local_id get_local_size
        get_num_groups CLK_GLOBAL_MEM_FENCE CLK_LOCAL_MEM_FENCE""",
    ),
)

GLSL = Language(
    "glsl",
    suffixes=(
        *(".glsl", ".vert", ".frag", ".geom", ".comp", ".tesc", ".tese", ".mesh", ".task"),
        *(".rgen", ".rchit", ".rahit", ".rmiss", ".rint", ".rcall"),
        *(".vs", ".fs", ".gs", ".tcs", ".tes", ".vsh", ".fsh"),
    ),
    headers=(".h", ".glslh", ".glsli", ".inc"),
    searches=("glsl", "topic:glsl", "language:GLSL"),
    words=_words(
        _C_OPERATORS,
        _C_WORDS,
        _sized("vec ivec uvec bvec dvec mat dmat", (2, 3, 4)),
        """^^ #extension #version attribute binding bool buffer centroid coherent discard double
        flat float highp image2D in inout int invariant layout location lowp main mediump out
        precision readonly sampler2D sampler3D samplerCube shared smooth texture uint uniform
        varying writeonly gl_FragColor gl_FragCoord gl_Position""",
    ),
)

SOLIDITY = Language(
    "solidity",
    suffixes=(".sol",),
    headers=(),
    searches=("solidity", "topic:solidity", "language:Solidity"),
    words=_words(
        _C_OPERATORS,
        _sized("int uint", (8, 16, 32, 64, 128, 160, 256)),
        _sized("bytes", (1, 4, 20, 32)),
        """** => := -> abstract address anonymous as assembly assert bool break calldata catch
        constant constructor continue contract delete do else emit enum error event external
        fallback false for from function if immutable import indexed interface internal is let
        library mapping memory modifier msg new override payable pragma private public pure receive
        require return returns revert solidity storage string struct super this true try type
        unchecked using view virtual while""",
    ),
)

PYTHON = Language(
    "python",
    suffixes=(".py",),
    headers=(),
    searches=("language:Python",),
    words=_words(
        *keyword.kwlist,
        "self ** // << >> <= >= == != -> := ... += -= *= /= //= %= @= &= |= ^= >>= <<= **=",
    ),
)

LANGUAGES = {"opencl": OPENCL, "solidity": SOLIDITY, "glsl": GLSL, "python": PYTHON}
_ALIASES = {"sol": "solidity"}


def canonical(name: str) -> str:
    """Returns the key in LANGUAGES for a name as people type it, such as `OpenCL` or `sol`."""
    return _ALIASES.get(name.lower(), name.lower())
