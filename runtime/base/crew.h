/* A loop whose turns run side by side. */
#pragma once

#include "runtime/base/arena.h"

/* One turn. `scratch` is freed when it returns. */
typedef sn_status sn_turn(void *user, size_t index, sn_arena *scratch, sn_error *err);

/*
 * Takes the indexes below `count` in order, on up to `threads` threads, of which the caller's is
 * one. After a failure no more turns start, and that failure is the result.
 */
sn_status sn_crew_run(size_t count, size_t threads, sn_turn *turn, void *user, sn_error *err);
