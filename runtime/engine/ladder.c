#include "runtime/engine/ladder.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* A ranged package's tiles suit a size less well, and each new size needs its own CUDA graph. */
static const double RANGED_COST = 1.15;

sn_point sn_ladder_request(const sn_catalogue *catalogue)
{
    const sn_axes *axes = &catalogue->offers->extents;
    sn_point request;

    for (request.count = 0; request.count < axes->count; request.count++)
        request.axes[request.count] = (sn_binding){axes->items[request.count].name, SN_ANY_SIZE};
    return request;
}

sn_status sn_ladder_bind(sn_point *request, const sn_binding *axes, size_t count, sn_error *err)
{
    for (const sn_binding *given = axes; count--; given++) {
        size_t i = 0;

        while (i < request->count &&
               (!given->name || strcmp(request->axes[i].name, given->name) != 0))
            i++;
        if (i == request->count) {
            sn_error_set(err, SN_ERR_INVALID, "there is no axis \"%s\"",
                         given->name ? given->name : "");
            for (i = 0; i < request->count; i++)
                sn_error_append(err, "%s%s", i ? ", " : "; the axes are ", request->axes[i].name);
            return SN_ERR_INVALID;
        }
        if (given->value < 0)
            return sn_fail(err, SN_ERR_INVALID, "%s is %" PRId64 ", which is no size", given->name,
                           given->value);
        request->axes[i].value = given->value;
    }
    return SN_OK;
}

static int64_t least_of(const sn_axes *extents, size_t axis, unsigned rigid)
{
    return extents->items[axis].pad && !(rigid >> axis & 1) ? 1 : extents->items[axis].min;
}

static bool holds(const sn_axes *extents, const sn_point *request, size_t axis, unsigned rigid)
{
    int64_t value = request->axes[axis].value;

    return value == SN_ANY_SIZE ||
           (value >= least_of(extents, axis, rigid) && value <= extents->items[axis].max);
}

/* Infinite if the offer cannot serve the request, and 0 if it is exact. */
static double cost_of(sn_rung *rung, const sn_axes *extents, const sn_point *request,
                      unsigned rigid)
{
    bool padded = false, ranged = false;
    double cost = 1;

    for (size_t i = 0; i < request->count; i++) {
        const sn_axis *axis = &extents->items[i];
        int64_t value = request->axes[i].value;

        if (!holds(extents, request, i, rigid))
            return INFINITY;
        ranged |= axis->min != axis->max;
        if (value == SN_ANY_SIZE)
            continue;
        padded |= value < axis->min;
        cost *= fmax(1, (double)axis->min / (double)value);
    }
    *rung = padded ? SN_RUNG_PADDED : ranged ? SN_RUNG_RANGED : SN_RUNG_EXACT;
    return ranged ? cost * RANGED_COST : padded ? cost : 0;
}

void sn_error_append_point(sn_error *err, const sn_point *point)
{
    for (size_t i = 0, shown = 0; i < point->count; i++)
        if (point->axes[i].value != SN_ANY_SIZE)
            sn_error_append(err, "%s%s=%" PRId64, shown++ ? ", " : "", point->axes[i].name,
                            point->axes[i].value);
}

static void append_range(sn_error *err, const sn_axis *axis)
{
    sn_error_append(err, axis->min == axis->max ? "%" PRId64 : "%" PRId64 "-%" PRId64, axis->min,
                    axis->max);
}

static sn_status refuse_axis(const sn_catalogue *catalogue, const sn_point *request, size_t axis,
                             sn_error *err)
{
    const sn_offer *offers = catalogue->offers;

    sn_error_set(err, SN_ERR_NOT_FOUND,
                 "%s is %" PRId64 ", and nothing was built that holds it; there is %s ",
                 request->axes[axis].name, request->axes[axis].value, request->axes[axis].name);
    for (size_t i = 0; i < catalogue->count; i++) {
        const sn_axis *own = &offers[i].extents.items[axis];
        size_t first = 0;

        while (offers[first].extents.items[axis].min != own->min ||
               offers[first].extents.items[axis].max != own->max)
            first++;
        if (first == i) {
            sn_error_append(err, "%s", i ? ", " : "");
            append_range(err, own);
        }
    }
    return SN_ERR_NOT_FOUND;
}

static sn_status refuse(const sn_catalogue *catalogue, const sn_point *request, unsigned rigid,
                        sn_error *err)
{
    const sn_offer *end = catalogue->offers + catalogue->count, *offer;

    for (size_t axis = 0; axis < request->count; axis++) {
        for (offer = catalogue->offers;
             offer < end && !holds(&offer->extents, request, axis, rigid); offer++)
            ;
        if (offer == end)
            return refuse_axis(catalogue, request, axis, err);
    }
    sn_error_set(err, SN_ERR_NOT_FOUND, "nothing was built that holds ");
    sn_error_append_point(err, request);
    sn_error_append(err, " at once; there is:");
    for (offer = catalogue->offers; offer < end; offer++)
        for (size_t i = 0; i < request->count; i++) {
            sn_error_append(err, "%s%s=", i ? ", " : "\n  ", request->axes[i].name);
            append_range(err, &offer->extents.items[i]);
        }
    return SN_ERR_NOT_FOUND;
}

sn_status sn_ladder_pick(sn_pick *out, const sn_catalogue *catalogue, const sn_point *request,
                         unsigned rigid, sn_error *err)
{
    const sn_axes *extents = NULL;
    double least = INFINITY;

    for (size_t i = 0; i < catalogue->count && least > 0; i++) {
        sn_rung rung = SN_RUNG_EXACT;
        double cost = cost_of(&rung, &catalogue->offers[i].extents, request, rigid);

        if (cost < least)
            least = cost, out->offer = i, out->rung = rung, extents = &catalogue->offers[i].extents;
    }
    if (!extents)
        return refuse(catalogue, request, rigid, err);
    out->asked = out->run = *request;
    for (size_t i = 0; i < request->count; i++)
        if (request->axes[i].value == SN_ANY_SIZE)
            out->asked.axes[i].value = out->run.axes[i].value = extents->items[i].max;
        else if (request->axes[i].value < extents->items[i].min)
            out->run.axes[i].value = extents->items[i].min;
    return SN_OK;
}
