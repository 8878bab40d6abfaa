#include "cli/compare.h"

#include <math.h>

#include "cli/progress.h"
#include "runtime/base/compare.h"
#include "runtime/base/dtype.h"

sn_status sn_compare(sn_comparison *c, const sn_tensor *got, const sn_tensor *wanted,
                     double rounding, sn_error *err)
{
    double tolerance =
        c->tolerance >= 0 ? c->tolerance : fmax(rounding, sn_dtype_tolerance(wanted->dtype));
    double error;

    /* Frameworks disagree on extents of 1 and on whether heads are split, so only the size counts.
     */
    if (sn_tensor_count(got) != sn_tensor_count(wanted)) {
        sn_error_set(err, SN_ERR_FAILED, "%s differs: it is ", wanted->name);
        sn_error_append_shape(err, got);
        sn_error_append(err, ", and in %s ", c->against);
        sn_error_append_shape(err, wanted);
        return SN_ERR_FAILED;
    }
    if ((error = sn_tensor_error(got, wanted)) > tolerance)
        return sn_fail(
            err, SN_ERR_FAILED,
            "%s differs from %s: the relative error is %.3g, and at most %.3g is allowed",
            wanted->name, c->against, error, tolerance);
    c->worst = fmax(c->worst, error);
    c->count++;
    return SN_OK;
}

sn_status sn_compare_named(sn_comparison *c, const char *name, const sn_tensor *got,
                           double rounding, sn_error *err)
{
    const sn_tensor *wanted = sn_map_get(&c->expected->by_name, name);

    if (!wanted)
        return SN_OK;
    *sn_map_slot(&c->seen, c->cli->arena, wanted->name) = c;
    return sn_compare(c, got, wanted, rounding, err);
}

sn_status sn_compare_inner(void *comparison, const sn_value *value, const sn_tensor *result,
                           sn_error *err)
{
    for (size_t i = 0; i < value->name_count; i++)
        SN_TRY(sn_compare_named(comparison, value->names[i], result,
                                sn_dtype_tolerance(result->dtype), err));
    return SN_OK;
}

sn_status sn_comparison_finish(const sn_comparison *c, sn_error *err)
{
    for (size_t i = 0; c->expected && i < c->expected->count; i++)
        if (!sn_map_get(&c->seen, c->expected->tensors[i].name))
            return sn_fail(err, SN_ERR_INVALID,
                           "%s has %s, which is no input, output or module of the graph",
                           c->against, c->expected->tensors[i].name);
    if (!c->count)
        return sn_fail(err, SN_ERR_INVALID, "%s has no result to compare with", c->against);
    sn_progress_note("%zu tensor%s with %s; the largest relative error is %.2g", c->count,
                     c->count == 1 ? " agrees" : "s agree", c->against, c->worst);
    return SN_OK;
}
