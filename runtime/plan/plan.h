/* A plan (docs/formats.md), read and checked. It does not change, so threads may share it. */
#pragma once

#include "runtime/base/words.h"
#include "runtime/graph/graph.h"

enum { SN_MAX_MAP_RANK = 5 };

/* One extent of a port. Most are a number or an axis, and then no text is parsed in a call. */
typedef struct sn_extent {
    const char *text;
    int axis;       /* the axis that `text` is the name of, or -1 */
    int64_t number; /* what it always comes to, or -1 */
} sn_extent;

/* An input, an output, a weight or a state. */
typedef struct sn_port {
    const char *name;
    sn_words names; /* of a weight: `name`, then the others to try */
    sn_dtype dtype;
    int rank;
    sn_extent shape[SN_MAX_RANK];
    bool optional;
    bool passing; /* of a weight: only `prepare` reads it */
    bool encoded; /* of a weight: it lies on the card as its source has it, after a header */
    double fill, pad_fill;
} sn_port;

typedef struct sn_ports {
    sn_port *items;
    size_t count;
} sn_ports;

typedef enum sn_argument_kind {
    SN_ARGUMENT_I32,
    SN_ARGUMENT_I64,
    SN_ARGUMENT_F32,
    SN_ARGUMENT_POINTER,
    SN_ARGUMENT_MAP,
} sn_argument_kind;

typedef struct sn_argument {
    sn_argument_kind kind;
    const char *expression;
    float number;
    size_t buffer; /* its place in the routine's table of addresses */

    /* Of a tensor map. */
    uint32_t rank, element, swizzle, box[SN_MAX_MAP_RANK];
    uint32_t steps[2]; /* set in one of windows */
    int corners[4];
    const char *dims[SN_MAX_MAP_RANK], *strides[SN_MAX_MAP_RANK - 1];
} sn_argument;

typedef struct sn_plan_kernel {
    const char *entry, *label;
    uint32_t block[3], shared;
    bool overlap;
} sn_plan_kernel;

typedef struct sn_launch {
    const char *name, *class, *flops, *bytes, *when, *grid[3];
    size_t kernel;
    bool library;   /* it has no kernel or grid, and its arguments are an sn_product's members */
    sn_dtype dtype; /* of that product */
    sn_argument *arguments;
    size_t argument_count;
} sn_launch;

typedef enum sn_buffer_kind {
    SN_BUFFER_INPUT,
    SN_BUFFER_OUTPUT,
    SN_BUFFER_WEIGHT,
    SN_BUFFER_SLOT,
    SN_BUFFER_STATE,
    SN_BUFFER_FAULT,
    SN_BUFFER_KINDS,
} sn_buffer_kind;

/* One of the plan's functions. */
typedef struct sn_routine {
    const char *name;
    const cJSON *json;
    sn_ports inputs, outputs;
    sn_words slots;
    sn_launch *launches;
    size_t launch_count;
    /* Where each kind of buffer starts in a table of addresses; the last is the table's length. */
    size_t first[SN_BUFFER_KINDS + 1];
} sn_routine;

typedef struct sn_axes {
    sn_axis items[SN_MAX_AXES];
    size_t count;
} sn_axes;

typedef struct sn_plan {
    const cJSON *json;
    sn_axes axes;
    sn_ports weights, state;
    sn_plan_kernel *kernels;
    sn_routine *routines;
    sn_routine prepare; /* its outputs, if it has any, are further weights */
    size_t kernel_count, routine_count;
    sn_words faults;
} sn_plan;

/* Reads the document's root. The plan borrows its strings. */
sn_status sn_plan_read(const sn_plan **out, sn_arena *arena, const sn_json *doc, sn_error *err);
/* Fails with the message of a fault that a kernel reported. */
sn_status sn_plan_fault(const sn_plan *plan, int64_t number, int64_t value, sn_error *err);
/* Reads a list such as the plan's "axes". */
sn_status sn_axes_read(sn_axes *out, const sn_json *doc, const cJSON *list, sn_error *err);
/* The axis's place, or -1. */
int sn_axes_find(const sn_axes *axes, const char *name);

/* A value for each of a plan's axes, in their order. */
typedef struct sn_point {
    sn_binding axes[SN_MAX_AXES + 1]; /* with room for `sms` */
    size_t count;
} sn_point;

bool sn_point_equal(const sn_point *a, const sn_point *b);

/* The port as a tensor with no data. A weight or a state needs no point. */
sn_status sn_port_tensor(sn_tensor *out, const sn_port *port, const sn_point *point, sn_error *err);
/* The same for a port of fixed shape. */
sn_tensor sn_port_fixed(const sn_port *port);
/* Ends the message with the port's dtype and shape: "i64 [batch, seq]". */
void sn_error_append_port(sn_error *err, const sn_port *port);
