/* Holding a run's results against other tensors, for --check and --expect. */
#pragma once

#include "cli/cli.h"
#include "runtime/base/safetensors.h"
#include "runtime/graph/graph.h"

typedef struct sn_comparison {
    sn_cli *cli;
    const char *against; /* as messages call the other side */
    double tolerance;    /* negative for what the dtypes account for */
    const sn_safetensors *expected;
    sn_map seen;
    size_t count;
    double worst;
} sn_comparison;

/* Fails, naming the tensor, if it differs by more than `rounding`, and than its own dtype accounts
 * for. */
sn_status sn_compare(sn_comparison *c, const sn_tensor *got, const sn_tensor *wanted,
                     double rounding, sn_error *err);
/* The same against the expected tensor of that name, if there is one. */
sn_status sn_compare_named(sn_comparison *c, const char *name, const sn_tensor *got,
                           double rounding, sn_error *err);
/* An observer for the CPU reference: compares each inner result that is expected. */
sn_status sn_compare_inner(void *comparison, const sn_value *value, const sn_tensor *result,
                           sn_error *err);
/* Refuses an expected tensor that nothing was compared with, and else reports the largest error. */
sn_status sn_comparison_finish(const sn_comparison *c, sn_error *err);
