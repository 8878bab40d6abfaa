/*
 * An expanded graph: a flat list of plain ops, with every block, repeat and config value resolved.
 * Only the axes stay symbolic. The compiler and the CPU reference both start from it, and a package
 * carries it. It lives in an arena and does not change once built, so threads may share it.
 */
#pragma once

#include "runtime/base/json.h"

enum { SN_MAX_AXES = 16, SN_MAX_EXPRESSION = 1000 };

/* A fixed axis has min == max. */
typedef struct sn_axis {
    const char *name;
    int64_t min, max;
    bool pad; /* a shorter request may be padded up to a bucket along this axis */
} sn_axis;

/* One extent. `text` names axes even when they are fixed, and no config value. */
typedef struct sn_dim {
    const char *text; /* an expression (expr.h): "384", "seq", "batch*seq" */
    int64_t value;    /* -1 when it varies with a ranged axis */
} sn_dim;

/*
 * A state stays on the card between calls and starts as zeros. Its shape names no axis, so that all
 * of a model's packages share it.
 */
typedef enum sn_value_kind {
    SN_VALUE_INPUT,
    SN_VALUE_WEIGHT,
    SN_VALUE_RESULT,
    SN_VALUE_STATE,
} sn_value_kind;

typedef struct sn_value {
    size_t id; /* its place in the graph's `values` */
    sn_value_kind kind;
    const char *name; /* unique in its function; for a weight, the first of `names` */
    sn_dtype dtype;   /* the graph's dtype, SN_F32 or SN_I64 */
    int rank;
    sn_dim shape[SN_MAX_RANK];

    const struct sn_node *producer; /* of a result */

    /* A weight's are what checkpoints call it, in the order to try; a result's, its modules. */
    const char **names;
    size_t name_count;

    bool optional; /* of an input: it may be left out, and then holds `fill` everywhere */
    double fill;
    double pad_fill; /* of an input: what its padding holds */
} sn_value;

typedef struct sn_node {
    const struct sn_op *op; /* op.h */
    const sn_value **inputs, **outputs;
    size_t input_count, output_count;
    const cJSON *attributes; /* checked, resolved, and with every default filled in */
} sn_node;

typedef struct sn_output {
    const char *name;
    const sn_value *value;
} sn_output;

/* A call reads each state as it was when the call began, and replaces it as the call ends. */
typedef struct sn_update {
    const sn_value *state, *value; /* alike in dtype and shape; `value` is a result */
} sn_update;

/* Every node comes after those that it reads, and leads to an output or an update. */
typedef struct sn_function {
    const char *name;
    const sn_value **inputs;
    sn_output *outputs;
    const sn_node **nodes;
    size_t input_count, output_count, node_count;
    sn_update *updates;
    size_t update_count;
    bool lean; /* while it is drafted: the inputs that it does not read are to be dropped */
} sn_function;

/* Functions share the weights, states and axes. The usual graph has one function, "main". */
typedef struct sn_graph {
    sn_dtype dtype; /* of activations and weights on the card */
    sn_axis *axes;
    const sn_value **values;
    sn_function *functions;
    size_t axis_count, value_count, function_count;
    const sn_value **states; /* all that the graph declares, read or not */
    size_t state_count;
} sn_graph;

/* The function called `name`; the first for NULL. */
sn_status sn_graph_function(const sn_function **out, const sn_graph *graph, const char *name,
                            sn_error *err);

/* Whether the graph's values may have this dtype. */
bool sn_graph_allows(const sn_graph *graph, sn_dtype dtype);

/* The extent that `text`, which must outlast it, stands for. It must be positive at every size. */
sn_status sn_dim_make(sn_dim *out, sn_arena *arena, const sn_graph *graph, const char *text,
                      sn_error *err);

/* `text` as it can stand beside any operator; NULL when memory runs out. */
const char *sn_dim_operand(sn_arena *arena, const char *text);

/* An expression's value with every axis at its most. */
sn_status sn_graph_eval_largest(int64_t *out, const sn_graph *graph, const char *text,
                                sn_error *err);

/* Whether an expression is true over the whole range of the graph's axes. */
bool sn_graph_holds(const sn_graph *graph, const char *condition);

/* Whether two extents agree over the whole range of the graph's axes. */
bool sn_dim_equal(const sn_graph *graph, sn_dim a, sn_dim b);

/* The product of `count` extents; 1 for none. `text` is NULL when memory runs out. */
sn_dim sn_dim_product(sn_arena *arena, const sn_dim *dims, int count);

/* Whether two values agree in rank and in every extent. */
bool sn_value_shapes_equal(const sn_graph *graph, const sn_value *a, const sn_value *b);

/* A tensor with no data, of a value whose extents are all fixed. */
sn_tensor sn_value_tensor(const sn_value *value);

/* Ends the message with the value's name, dtype and shape: "x, fp16 [batch, seq, 384]". */
void sn_error_append_value(sn_error *err, const sn_value *value);
