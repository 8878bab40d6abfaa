/*
 * A schedule is one routine at one point: the launches that run there, with their grids and
 * arguments worked out. Only addresses can still change, and a CUDA graph follows them.
 */
#pragma once

#include "runtime/device/cublas.h"
#include "runtime/plan/plan.h"

typedef struct sn_step {
    const sn_launch *launch;
    sn_cu_kernel_node call; /* its `function` is for the schedule's owner to fill in */
    sn_cublas *cublas;      /* or else this, for a launch of the library */
    bool overlap;
    struct sn_operand *operands;
    sn_cu_node *node;
} sn_step;

/* A chain of steps as a CUDA graph. Starts as {0}. */
typedef struct sn_replay {
    sn_cu_graph *graph;
    sn_cu_exec *exec;
} sn_replay;

typedef struct sn_schedule {
    const sn_routine *routine;
    sn_step *steps;
    size_t step_count;
    size_t *offsets, scratch; /* of each slot, and the bytes that they take together */
    void **bound;             /* the addresses that the steps hold now */
    sn_replay replay;
} sn_schedule;

/* The bytes that a routine's slots take together. `offsets` may be NULL. */
sn_status sn_routine_scratch(size_t *out, size_t *offsets, const sn_routine *routine,
                             const sn_point *point, int sms, sn_error *err);

/* The schedule lasts as long as the arena, but its replay must be freed first. */
sn_status sn_schedule_make(sn_schedule *out, sn_arena *arena, const sn_plan *plan,
                           const sn_routine *routine, const sn_point *point, int sms,
                           sn_error *err);

/* Takes the routine's table of addresses. Only the steps that use a changed one are touched. */
sn_status sn_schedule_bind(sn_schedule *schedule, void *const *addresses, sn_error *err);

/* As plain launches, whether or not there is a replay. */
sn_status sn_schedule_launch(const sn_schedule *schedule, sn_cu_stream *stream, sn_error *err);

/* Builds the graph of bound steps, sets their nodes and uploads it. On failure there is none. */
sn_status sn_replay_make(sn_replay *out, sn_step *steps, size_t count, sn_cu_stream *stream,
                         sn_error *err);
void sn_replay_free(sn_replay *replay);
