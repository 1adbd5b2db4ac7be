/* Included by each vector target, after its own routines. */
#include "e_steps.h"
#include "gram.h"
#include "lasso.h"
#include "matching.h"
#include "pursuit.h"

#define OFFLINE_ROUTINES                                                                           \
    {{infer_sources, smooth_filters}, round_dictionary, orthogonal_pursuit, matching_pursuit, lasso}
