/* Included once by each target, after it has defined `vec`, its operations, LANES and ROUTINE. */
#include "algebra.h"
#include "proportion.h"

#define OTO_STRING(name) #name
#define OTO_TABLE(target)                                                                          \
    const oto_vector oto_##target = {                                                              \
        .name = OTO_STRING(target),                                                                \
        .correlate = correlate,                                                                    \
        .dot = dot,                                                                                \
        .add_scaled = add_scaled,                                                                  \
        .multiply_add = multiply_add,                                                              \
        .proportion = proportion,                                                                  \
    }
