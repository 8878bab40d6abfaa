/* What the parts of graph expansion share. */
#pragma once

#include "manifests/expand.h"
#include "runtime/graph/draft.h"

/* A name that expressions and patterns may use: a config value, a parameter, an index or an axis.
 */
typedef struct sn_term {
    const char *name;
    const char *expression;      /* over the axes; NULL unless the term is a whole number */
    const char *word;            /* NULL unless it is a string */
    double number;               /* NAN unless it is a number that names no axis */
    const struct sn_term *items; /* NULL unless it is a list */
    size_t count; /* 0 for a lone value in place of a list, which is its every item */
    const struct sn_term *next;
} sn_term;

typedef struct sn_expander {
    const sn_graph_request *request;
    const sn_json *doc;
    sn_arena *arena;
    sn_error *err;
    const sn_term *globals; /* the config's values and the axes */
    sn_draft *draft;
    size_t steps;
    const cJSON *stage; /* the item of "stages" that is being expanded, if one is */
} sn_expander;

/* Where a node stands. A block's body has its own `values`; a group shares those around it. */
typedef struct sn_frame {
    sn_expander *x;
    const sn_term *terms;
    const char *module; /* "" at the top */
    sn_map *values;
    int depth;
} sn_frame;

#define sn_expand_fail(x, node, ...) sn_json_fail((x)->err, (x)->doc, (node), __VA_ARGS__)

/* Yields `status`, and if that is a failure blames `node` for it. */
static inline sn_status sn_expand_blame(const sn_expander *x, const cJSON *node, sn_status status)
{
    if (status)
        sn_json_blame(x->err, x->doc, node);
    return status;
}

/* The member `key` of `parent`, checked to be an object or a list; an empty one if it is absent. */
sn_status sn_expand_object(const cJSON **out, const sn_expander *x, const cJSON *parent,
                           const char *key);
sn_status sn_expand_list(const cJSON **out, const sn_expander *x, const cJSON *parent,
                         const char *key);

/* terms.c */

sn_term sn_term_number(sn_arena *arena, double number);
void sn_frame_define(sn_frame *frame, const char *name, sn_term term);

/* Readers of a number, a term's name or an expression. */
sn_status sn_frame_term(sn_term *out, const sn_frame *frame, const cJSON *node);
sn_status sn_frame_expression(const char **out, const sn_frame *frame, const cJSON *node);
sn_status sn_frame_number(double *out, const sn_frame *frame, const cJSON *node);
sn_status sn_frame_int(int64_t *out, const sn_frame *frame, const cJSON *node);

/* `pattern` with each {EXPRESSION} or {WORD} filled in. Faults blame `node`. */
sn_status sn_frame_fill(const char **out, const sn_frame *frame, const char *pattern,
                        const cJSON *node);
/* The same for a node that must be a string. */
sn_status sn_frame_text(const char **out, const sn_frame *frame, const cJSON *node);

/* The graph's own dtype for NULL or "model". */
sn_status sn_frame_dtype(sn_dtype *out, const sn_frame *frame, const cJSON *node);
sn_status sn_frame_shape(sn_value *out, const sn_frame *frame, const cJSON *list);

/* Whether `entry` has no "when", or one that is true. */
sn_status sn_frame_when(bool *out, const sn_frame *frame, const cJSON *entry);
/* Calls `visit` as often as the entry's "repeat" and "when" say, with its index defined. */
sn_status sn_frame_each(const sn_frame *frame, const cJSON *entry,
                        sn_status (*visit)(const sn_frame *frame, const cJSON *entry));

/* config.c: defines the file's config keys in `frame`, and refuses what it does not implement. */
sn_status sn_expand_config(sn_frame *frame);

/* names.c */

/* The value that the string `node` names. */
sn_status sn_frame_value(const sn_value **out, const sn_frame *frame, const cJSON *node);
void sn_frame_bind(const sn_frame *frame, const char *name, const sn_value *value);
/* `name` inside the frame's module; from the top if it starts with a slash. */
const char *sn_frame_path(const sn_frame *frame, const char *name);
/* Adds `name` and its aliases to the value's names. */
sn_status sn_frame_name(const sn_frame *frame, const sn_value *value, const char *name);

/* attributes.c: the attributes of an op's `entry`, resolved, in an object that the arena owns. */
sn_status sn_expand_attributes(cJSON **out, const sn_frame *frame, const cJSON *entry,
                               const sn_op *op);

/* nodes.c: adds the "nodes" of `parent` to the draft. */
sn_status sn_expand_nodes(const sn_frame *frame, const cJSON *parent);

/* stages.c: makes `*value`, called `name`, an output of its `stage` and an input of later ones. */
sn_status sn_expand_hand_over(const sn_value **value, const sn_frame *frame, const char *name,
                              const cJSON *stage);

/* NULL when the model has no config. */
const cJSON *sn_expand_config_root(const sn_graph_request *request);
