/* Included once by each target, after it has defined `vec`, its operations, LANES and ROUTINE. */
#include "algebra.h"
#include "bands.h"
#include "covariance.h"
#include "layers.h"
#include "predictor.h"
#include "proportion.h"
#include "receiver.h"

#include "../offline/routines.h"

#define OTO_STRING(name) #name
#define OTO_TABLE(target)                                                                          \
    const oto_vector oto_##target = {                                                              \
        .name = OTO_STRING(target),                                                                \
        .correlate = correlate,                                                                    \
        .dot = dot,                                                                                \
        .add_scaled = add_scaled,                                                                  \
        .dense = dense,                                                                            \
        .lstm = lstm,                                                                              \
        .predictor = predictor,                                                                    \
        .sweep = sweep,                                                                            \
        .distort = distort,                                                                        \
        .learn_receiver = learn_receiver,                                                          \
        .add_drift = add_drift,                                                                    \
        .filter_bands = filter_bands,                                                              \
        .measure_bands = measure_bands,                                                            \
        .update_bands = update_bands,                                                              \
        .offline = OFFLINE_ROUTINES,                                                               \
        .proportion = proportion,                                                                  \
    }
