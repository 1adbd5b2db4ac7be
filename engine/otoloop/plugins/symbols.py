"""Which functions from outside a user's compiled code may call on the audio thread."""

import re

_MATHS = (
    "a?(sin|cos|tan)h?|atan2|sincos|exp(2|10|m1)?|log(2|10|1p|b)?|pow|sqrt|cbrt|hypot|erfc?"
    "|[lt]gamma|[jy][01n]|fabs|floor|ceil|trunc|l{0,2}r(ound|int)|roundeven|nearbyint|fmod|modf"
    "|remainder|fmin|fmax|fdim|fma|copysign|nextafter|frexp|ldexp|scalbn|arg|abs|conj"
)
_HARMLESS = re.compile(
    rf"_*(c?({_MATHS})[fl]?(_stret)?|mem(cpy|move|set|cmp)(_chk)?|bzero|(mul|div)[sd]c3"
    r"|powi[sd]f2|stack_chk_\w+|chkstk\w*|GLOBAL_OFFSET_TABLE_|dyld_stub_binder)"
)
_ALLOCATES = re.compile(r"alloc|memalign|varsize|^_*(free|strn?dup|mmap)$|numba_(dict|list|set)_")


def is_harmless(symbol: str) -> bool:
    return bool(_HARMLESS.fullmatch(symbol))


def allocates(symbol: str) -> bool:
    return bool(_ALLOCATES.search(symbol))
