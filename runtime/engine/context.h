/* Inside a context, and the steps of a call. All but a context's own creation need the device
 * entered. */
#pragma once

#include "runtime/engine/observe.h"
#include "runtime/engine/weights.h"
#include "runtime/plan/schedule.h"

/* One input or output of the call in hand. */
typedef struct sn_slot {
    const sn_port *port;
    const sn_tensor *given; /* NULL if the caller left it out */
    sn_tensor asked, run;   /* as the caller sees it, and as the kernels do */
    size_t offset;          /* of its place in the staging block */
    bool staged;
} sn_slot;

/* A call, once it has been checked and a package chosen. */
typedef struct sn_course {
    size_t function;
    sn_pick pick;
    sn_variant *variant;
    sn_slot *slots; /* the inputs, then the outputs */
    size_t input_count, count;
    size_t staging; /* bytes that all the slots would take */
} sn_course;

/* A routine at one point, ready to launch. */
typedef struct sn_ready {
    struct sn_ready *next; /* less recently used */
    sn_arena arena;
    sn_variant *variant;
    sn_point point;
    sn_schedule schedule;
    void **addresses;
    bool seen, uncapturable, warmed;
} sn_ready;

struct sn_context {
    sn_engine *engine;
    sn_arena arena;
    sn_course course;
    sn_tensor *outputs; /* what sn_context_outputs gives */
    sn_tensor *states;
    sn_variant *forced; /* a trial's */
    sn_report report;
    sn_error reason;
    bool frozen;

    /* On the CPU. */
    sn_observer observer;
    void *observer_user;

    /* On a card. */
    sn_cu_stream *stream, *own_stream;
    sn_cu_event *handover;
    uint64_t waits; /* how often it has seen all its work done */
    sn_block state, scratch, staging;
    volatile int64_t *fault;
    sn_ready *readies; /* most recently used first */
    char *host;        /* room to convert and pad in */
    size_t host_size;
    /* The staging block still holds these left-out inputs, a bit each, as `filled_for` needs them.
     */
    uint64_t filled;
    const sn_ready *filled_for;
    sn_point filled_at;
};

/* Works out `context->course`. With `outputs` the call's own are matched and checked, and so is all
 * data. */
sn_status sn_course_plan(sn_context *context, const sn_call *call, bool outputs, sn_error *err);
/* The same for no tensors, once its `function` and `pick` are set. */
sn_status sn_course_shape(sn_course *course, sn_engine *engine, sn_variant *variant, sn_error *err);
/* Room for any of the plan's functions. */
sn_status sn_course_make(sn_course *out, sn_arena *arena, const sn_plan *plan, sn_error *err);

/* The course's schedule, made if need be, with its kernels loaded and the scratch block grown for
 * it. */
sn_status sn_ready_find(sn_ready **out, sn_context *context, sn_error *err);
/* Points the schedule at the course's slots, the weights and the context's blocks. */
sn_status sn_ready_bind(sn_ready *ready, sn_context *context, const sn_bound *weights,
                        sn_error *err);
/* If the driver refuses, the schedule stays on plain launches, and the report says why. */
void sn_ready_capture(sn_ready *ready, sn_context *context);
void sn_ready_free_all(sn_context *context);
sn_status sn_context_grow(sn_block *block, sn_context *context, size_t size, sn_error *err);

/* Gives each slot its address, and copies in the inputs that cannot be used where they lie. */
sn_status sn_stage_inputs(sn_context *context, const sn_ready *ready, sn_error *err);
/* Copies out the outputs that were staged. Sets `waited` if any goes to the host, as the call must
 * then wait. */
sn_status sn_stage_outputs(bool *waited, sn_context *context, sn_error *err);

sn_status sn_host_run(sn_context *context, const sn_bound *weights, sn_error *err);
