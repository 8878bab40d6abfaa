/*
 * The selection ladder: the exact shape; else the cheaper of a bucket that holds the request and a
 * package with ranges; else a refusal. Nothing is ever cut short.
 */
#pragma once

#include "runtime/engine/catalogue.h"

typedef enum sn_rung { SN_RUNG_EXACT, SN_RUNG_PADDED, SN_RUNG_RANGED } sn_rung;

/* An axis that the request does not care about. It takes the chosen offer's largest. */
enum { SN_ANY_SIZE = -1 };

typedef struct sn_pick {
    size_t offer;
    sn_rung rung;
    sn_point asked, run; /* the same, unless it is padded */
} sn_pick;

/* A request that cares about no axis. */
sn_point sn_ladder_request(const sn_catalogue *catalogue);
/* Sets axes by name. */
sn_status sn_ladder_bind(sn_point *request, const sn_binding *axes, size_t count, sn_error *err);

/* `rigid` has a bit for each axis that must not be padded, whatever the offers say. */
sn_status sn_ladder_pick(sn_pick *out, const sn_catalogue *catalogue, const sn_point *request,
                         unsigned rigid, sn_error *err);

/* Ends the message with "batch=1, seq=128". */
void sn_error_append_point(sn_error *err, const sn_point *point);
