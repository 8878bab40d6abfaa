/*
 * The op table. An op is a file under ops/ with its shape rule, its CPU reference and its form for
 * the card, and a row in ops/rules.h. docs/ops.md says what each computes.
 */
#pragma once

#include "runtime/graph/graph.h"

/* How an attribute stands in a node's `attributes`. */
typedef enum sn_attribute_kind {
    SN_ATTRIBUTE_NUMBER,
    SN_ATTRIBUTE_INT,
    SN_ATTRIBUTE_INTS,
    SN_ATTRIBUTE_BOOL,
    SN_ATTRIBUTE_WORD,
    SN_ATTRIBUTE_DTYPE,   /* a tag, as sn_dtype_name gives it */
    SN_ATTRIBUTE_EXPR,    /* a string: an expression over the axes */
    SN_ATTRIBUTE_EXPRS,   /* a list of those */
    SN_ATTRIBUTE_SOURCE,  /* a string: a file's text */
    SN_ATTRIBUTE_TENSORS, /* a list of {"dtype": DTYPE, "shape": EXPRS} */
    SN_ATTRIBUTE_GRAPH,   /* a whole graph (serial.h) */
} sn_attribute_kind;

typedef struct sn_attribute {
    const char *name;
    sn_attribute_kind kind;
    bool required;
    const char *fallback; /* its default, as JSON; without one the shape rule supplies it */
} sn_attribute;

enum { SN_MAX_ATTRIBUTES = 8, SN_MAX_OUTPUTS = 16, SN_MANY_INPUTS = 256 };

/* What a shape rule works on. It checks the node, and sets each output's dtype and shape. */
typedef struct sn_shaping {
    const sn_graph *graph;
    const sn_node *node; /* with no outputs yet */
    sn_arena *arena;
    sn_error *err;
    sn_value outputs[SN_MAX_OUTPUTS];
    size_t output_count; /* starts as 1 */
} sn_shaping;

/* What a CPU reference works on. Every float is f32, and the outputs start as zeros. */
typedef struct sn_computing {
    const sn_graph *graph; /* with every axis fixed at this call's size */
    const sn_node *node;
    const sn_tensor *inputs; /* an absent one has no `data` */
    sn_tensor *outputs;
    sn_arena *scratch;
    sn_error *err;
} sn_computing;

struct sn_redraft;

/* Gives what stands for the node's result, made from the copies `in` (spell.h). */
typedef const sn_value *sn_spelling(struct sn_redraft *r, const sn_node *node,
                                    const sn_value *const *in);

/* One with neither `spell` nor `cuda` is a primitive, which the compiler knows by name. */
typedef struct sn_op {
    const char *name;
    /* Unless it takes SN_MANY_INPUTS, a node has `most_inputs`, with NULL for each absent one. */
    size_t least_inputs, most_inputs;
    sn_status (*shape)(sn_shaping *s);
    sn_status (*compute)(const sn_computing *c);
    sn_spelling *spell; /* writes its one result for the card in other ops */
    /* An elementwise op, for the reference and as a CUDA expression of the same a, b and c. */
    float (*scalar)(float a, float b, float c);
    const char *cuda;
    bool converts; /* its reference takes a weight as its first input in any dtype */
    sn_attribute attributes[SN_MAX_ATTRIBUTES + 1]; /* ended by a NULL name */
} sn_op;

/* Every op, ended by NULL. */
extern const sn_op *const sn_ops[];

/* NULL when there is no such op. */
const sn_op *sn_op_find(const char *name);

/* Runs the shape rule of `s->node`. A refusal names the op and describes its inputs. */
sn_status sn_op_shape(sn_shaping *s);

bool sn_node_is(const sn_node *node, const char *op); /* false for NULL */

/* A node's attributes. A bool reads as 0 or 1, and an `axis` is never negative. */
double sn_node_number(const sn_node *node, const char *key);
const char *sn_node_text(const sn_node *node, const char *key);
int64_t sn_node_item(const sn_node *node, const char *key, int index);

/* How a window slides, down and then across. */
typedef struct sn_window {
    int64_t size[2], stride[2], dilation[2], before[2], after[2];
} sn_window;

/* Of a `conv`, whose weight gives the size, or with NULL for that of a `windows`. */
sn_window sn_node_window(const sn_node *node, const int64_t *size);

/* The end of the message with which an `exact` fails. */
#define SN_INEXACT "and integer arithmetic is exact only below 2^24"

/* The angle per position of pair `pair` in a head of `width`, rounded as PyTorch rounds it. */
float sn_rope_frequency(double theta, int64_t width, int64_t pair);
