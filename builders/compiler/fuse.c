/*
 * Fusion, from the outputs back. When a value's turn comes, every row program that wants it has
 * said at which places. It is then either computed inside them, or stored by a job of its own.
 */
#include <string.h>

#include "builders/compiler/kind.h"
#include "builders/compiler/row_op.h"
#include "runtime/graph/op.h"

/* These bound a row program's text, and the search for its width. */
enum { MOST_PLACES = 16, MOST_NODES = 64, SEARCH_DEPTH = 12 };

typedef struct want {
    sn_part *part;
    sn_place place;
    const char *key;
    int depth; /* ops between it and the part's root */
} want;

typedef struct wants {
    want *items;
    size_t count;
    bool crowded; /* one part wants it at too many places */
} wants;

typedef struct fusion {
    sn_lowering *l;
    sn_arena *arena;
    wants *wanted;  /* by value id */
    bool *constant; /* by value id: it depends on no input or state */
} fusion;

static sn_buffer *new_buffer(sn_lowering *l, const char *kind, size_t index, const sn_value *value)
{
    sn_buffer *buffer = SN_NEW(l->arena, sn_buffer, 1);

    *buffer = (sn_buffer){kind, index, l->buffer_count, value};
    return *SN_PUSH(l->arena, l->buffers, l->buffer_count) = buffer;
}

static sn_buffer *store(sn_lowering *l, const sn_value *value)
{
    sn_buffer **buffer = &l->stored[(value = sn_value_base(value))->id];

    return *buffer ? *buffer : (*buffer = new_buffer(l, "slot", 0, value));
}

static void add_read(sn_lowering *l, sn_job *job, sn_buffer *buffer)
{
    *SN_PUSH(l->arena, job->reads, job->read_count) = buffer;
}

static void add_write(sn_lowering *l, sn_job *job, sn_buffer *buffer)
{
    *SN_PUSH(l->arena, job->writes, job->write_count) = buffer;
}

static sn_job *new_job(sn_lowering *l, const sn_job_kind *kind)
{
    sn_job *job = SN_NEW(l->arena, sn_job, 1);

    job->kind = kind;
    return *SN_PUSH(l->arena, l->jobs, l->job_count) = job;
}

static int64_t last_extent(const sn_value *value)
{
    return value->rank ? value->shape[value->rank - 1].value : 1;
}

static sn_fusing fusing_of(const fusion *f, const sn_node *node)
{
    const sn_row_op *op = sn_row_op_find(node);
    int varying = 0;

    for (size_t i = 0; node->op->scalar && i < node->input_count; i++)
        varying += !f->constant[node->inputs[i]->id];
    return node->op->scalar && varying < 2 ? SN_FUSE_FREELY : op->fusing;
}

static bool same_count(const fusion *f, const sn_value *a, const sn_value *b)
{
    return sn_dim_equal(f->l->graph, sn_dim_product(f->arena, a->shape, a->rank),
                        sn_dim_product(f->arena, b->shape, b->rank));
}

/* The nearest value before `value` that can be fused into `root` only at one width. */
static const sn_value *find_anchor(const fusion *f, const sn_value *root, const sn_value *value,
                                   int depth, int *budget)
{
    const sn_node *node = (value = sn_value_base(value))->producer;
    const sn_row_op *op = node ? sn_row_op_find(node) : NULL;
    int64_t width = last_extent(value);
    const sn_value *found = NULL;

    if (!op || (value != root && f->l->stored[value->id]) || depth > SEARCH_DEPTH || --*budget < 0)
        return NULL;
    if (op->fusing == SN_FUSE_PRODUCT ||
        (op->fusing == SN_FUSE_NORM &&
         (width < 8 || width > SN_MAX_SPAN || (width & (width - 1)) ||
          sn_size_span(f->arena, value, value->rank - 1, value->rank).terms.count)))
        return same_count(f, root, value) ? value : NULL;
    for (size_t i = 0; !found && i < node->input_count; i++)
        if (node->inputs[i] && !(op->whole >> i % 32 & 1))
            found = find_anchor(f, root, node->inputs[i], depth + 1, budget);
    return found;
}

/* Gives the part the rows of `like`. Where their width is a range, each element is a row. */
static void shape_part(const fusion *f, sn_part *part, const sn_value *like)
{
    int cut = like->rank && last_extent(like) > 0 ? like->rank - 1 : like->rank;

    part->rows = sn_size_span(f->arena, like, 0, cut);
    part->width = cut < like->rank ? last_extent(like) : 1;
    part->home = sn_place_home(f->arena, part->rows, sn_size_span(f->arena, like, cut, like->rank),
                               part->width);
}

static sn_part *new_part(fusion *f, const sn_value *root, sn_buffer *from, sn_buffer *to)
{
    sn_part *part = SN_NEW(f->arena, sn_part, 1);
    sn_job *job = new_job(f->l, &sn_job_rows);

    *part = (sn_part){job, root, from, to};
    shape_part(f, part, root);
    job->parts[job->part_count++] = part;
    add_write(f->l, job, to);
    if (from)
        add_read(f->l, job, from);
    return part;
}

static void add_want(fusion *f, const sn_value *value, sn_part *part, sn_place place, int depth)
{
    wants *list = &f->wanted[sn_value_base(value)->id];
    const char *key = sn_place_key(f->arena, place);
    int places = 0;

    for (const want *w = list->items; !list->crowded && w < list->items + list->count; w++) {
        if (w->part == part && !strcmp(w->key, key))
            return;
        list->crowded = (places += w->part == part) >= MOST_PLACES;
    }
    *SN_PUSH(f->arena, list->items, list->count) = (want){part, place, key, depth};
}

static bool at_home(const fusion *f, const sn_node *node, const want *w)
{
    return last_extent(node->outputs[0]) == w->part->width &&
           !strcmp(w->key, sn_place_key(f->arena, w->part->home));
}

static bool can_fuse(const fusion *f, const sn_node *node, const want *w)
{
    const sn_part *part = w->part;

    switch (sn_row_op_find(node)->fusing) {
    case SN_FUSE_NORM:
        return sn_row_op_nests(&(sn_use){f->arena, node, w->place}) ||
               (at_home(f, node, w) && !part->product_count);
    case SN_FUSE_PRODUCT:
        return at_home(f, node, w) && !part->whole_row &&
               (!part->product_count ||
                (part->product_count == 1 &&
                 sn_value_base(part->products[0]->inputs[0]) == sn_value_base(node->inputs[0])));
    case SN_FUSE_NARROWING:
        return at_home(f, node, w);
    default:
        return true;
    }
}

static bool should_fuse(const fusion *f, const sn_node *node, const wants *list)
{
    bool anywhere = fusing_of(f, node) == SN_FUSE_FREELY;

    for (const want *w = list->items; w < list->items + list->count; w++)
        if ((!anywhere && w->part != list->items->part) || w->depth > MOST_NODES ||
            !can_fuse(f, node, w))
            return false;
    return !list->crowded;
}

/* Whether the value is the sum of a linear and more, which that GEMM can take as its epilogue. */
static bool ends_a_product(const sn_value *value)
{
    const sn_node *node = sn_value_base(value)->producer;

    for (size_t i = 0; node && node->op->scalar && i < node->input_count; i++)
        if (sn_value_is(node->inputs[i], "linear"))
            return true;
    return false;
}

static void fuse_into(fusion *f, const sn_node *node, const want *w)
{
    const sn_row_op *op = sn_row_op_find(node);
    const sn_use use = {f->arena, node, w->place};
    sn_part *part = w->part;
    unsigned whole = op->whole;
    size_t first = 0;

    if (op->fusing == SN_FUSE_PRODUCT) {
        part->products[part->product_count++] = node;
        part->job->kind = f->l->chip->hopper && sn_gemm_suits_tma(node) ? &sn_job_hopper_gemm
                                                                        : &sn_job_portable_gemm;
        add_read(f->l, part->job, store(f->l, sn_gemm_source(node)));
        first = 1;
    } else if (op->fusing == SN_FUSE_NARROWING) {
        int block = sn_fp8_block(node->outputs[0]);

        part->whole_row = block > SN_FP8_BLOCK;
        part->span = block ? SN_FP8_BLOCK : 0;
    } else if (op->fusing == SN_FUSE_NORM || op->fusing == SN_FUSE_ROTATION) {
        int width = (int)last_extent(node->outputs[0]);

        if (sn_row_op_nests(&use))
            part->span = part->span > width ? part->span : width;
        else if (op->fusing == SN_FUSE_ROTATION)
            whole |= 1;
        else
            part->whole_row = true, whole = ends_a_product(node->inputs[0]);
    }
    for (size_t i = first; i < node->input_count; i++)
        if (node->inputs[i] && i < 32 && whole >> i & 1)
            add_read(f->l, part->job, store(f->l, node->inputs[i]));
        else if (node->inputs[i])
            add_want(f, node->inputs[i], part, sn_row_op_reads(&use, i), w->depth + 1);
}

static sn_status check_fixed(const fusion *f, const sn_node *node)
{
    sn_fusing fusing = sn_row_op_find(node)->fusing;

    if ((fusing == SN_FUSE_NORM || fusing == SN_FUSE_PRODUCT) &&
        (last_extent(node->outputs[0]) < 0 || last_extent(node->inputs[0]) < 0))
        return sn_fail(f->l->err, SN_ERR_UNSUPPORTED, "%s: the width of a %s cannot be a range",
                       node->outputs[0]->name, node->op->name);
    return SN_OK;
}

static sn_status place_row_op(fusion *f, const sn_node *node)
{
    const sn_value *value = node->outputs[0];
    const wants *list = &f->wanted[value->id];
    const sn_value *anchor;
    sn_part *part;

    SN_TRY(check_fixed(f, node));
    if (!f->l->stored[value->id] && should_fuse(f, node, list)) {
        for (size_t i = 0; i < list->count; i++)
            fuse_into(f, node, &list->items[i]);
        return SN_OK;
    }
    part = new_part(f, value, NULL, store(f->l, value));
    if ((anchor = find_anchor(f, value, value, 0, &(int){MOST_NODES})))
        shape_part(f, part, anchor);
    if (!can_fuse(f, node, &(want){part, part->home, sn_place_key(f->arena, part->home)}))
        shape_part(f, part, value);
    fuse_into(f, node, &(want){part, part->home});
    return SN_OK;
}

static const sn_job_kind *kind_of(const fusion *f, const char *op)
{
    static const struct {
        const char *op;
        const sn_job_kind *kind;
    } kinds[] = {{"cuda", &sn_job_foreign},
                 {"matmul", &sn_job_matmul},
                 {"sum", &sn_job_reduce},
                 {"mean", &sn_job_reduce},
                 {"max", &sn_job_reduce},
                 {"moments", &sn_job_moments},
                 {"group_terms", &sn_job_group_terms},
                 {"narrow_values", &sn_job_narrow_values}};
    if (!strcmp(op, "attention"))
        return f->l->chip->hopper ? &sn_job_hopper_attention : &sn_job_portable_attention;
    for (size_t i = 0; i < SN_COUNT(kinds); i++)
        if (!strcmp(op, kinds[i].op))
            return kinds[i].kind;
    return NULL;
}

static void place_kernel(fusion *f, const sn_node *node, const sn_job_kind *kind)
{
    bool attention = sn_node_is(node, "attention");
    sn_job *job = new_job(f->l, kind);
    const sn_value *operands[SN_ATTENTION_OPERANDS];
    const sn_value *const *inputs = attention ? operands : node->inputs;

    job->node = node;
    if (attention)
        sn_attention_operands(operands, f->l->graph, node);
    for (size_t i = 0; i < (attention ? SN_COUNT(operands) : node->input_count); i++)
        if (inputs[i])
            add_read(f->l, job, store(f->l, inputs[i]));
    for (size_t i = 0; i < node->output_count; i++)
        add_write(f->l, job, store(f->l, node->outputs[i]));
}

static sn_status place_node(fusion *f, const sn_node *node)
{
    const sn_job_kind *kind = kind_of(f, node->op->name);

    if (sn_value_base(node->outputs[0]) != node->outputs[0])
        return SN_OK;
    if (sn_row_op_find(node))
        SN_TRY(place_row_op(f, node));
    else if (kind)
        place_kernel(f, node, kind);
    else
        return sn_fail(f->l->err, SN_ERR_UNSUPPORTED, "the op %s has no form for the card",
                       node->op->name);
    for (size_t i = 0; i < node->output_count; i++) {
        const wants *list = &f->wanted[node->outputs[i]->id];
        sn_buffer *buffer = f->l->stored[node->outputs[i]->id];

        for (size_t j = 0; buffer && j < list->count; j++)
            add_read(f->l, list->items[j].part->job, buffer);
    }
    return SN_OK;
}

static void name_buffers(fusion *f)
{
    static const sn_value fault = {.dtype = SN_I64};
    sn_lowering *l = f->l;
    const sn_graph *graph = l->graph;

    l->fault = new_buffer(l, "fault", 0, &fault);
    for (size_t i = 0, weights = 0; i < graph->value_count; i++)
        if ((f->constant[i] = graph->values[i]->kind == SN_VALUE_WEIGHT))
            l->stored[i] = new_buffer(l, "weight", weights++, graph->values[i]);
    for (size_t i = 0; i < graph->state_count; i++)
        l->stored[graph->states[i]->id] = new_buffer(l, "state", i, graph->states[i]);
    for (size_t i = 0; i < l->function->input_count; i++)
        l->stored[l->function->inputs[i]->id] = new_buffer(l, "input", i, l->function->inputs[i]);
    for (size_t i = 0; i < l->function->node_count; i++) {
        const sn_node *node = l->function->nodes[i];
        bool constant = true;

        for (size_t j = 0; j < node->input_count; j++)
            constant &= !node->inputs[j] || f->constant[node->inputs[j]->id];
        f->constant[node->outputs[0]->id] = constant;
    }
}

/* Jobs are made last first, so states change only after all else has read them. */
static void place_results(fusion *f)
{
    sn_lowering *l = f->l;
    const sn_function *function = l->function;
    sn_buffer **next = SN_NEW(f->arena, sn_buffer *, function->update_count);

    for (size_t i = 0; i < function->output_count; i++) {
        const sn_value *value = sn_value_base(function->outputs[i].value);

        if (!l->stored[value->id])
            l->stored[value->id] = new_buffer(l, "output", i, value);
    }
    for (size_t i = 0; i < function->update_count; i++) {
        const sn_value *value = sn_value_base(function->updates[i].value);

        next[i] = value->kind == SN_VALUE_STATE ? new_buffer(l, "slot", 0, value) : store(l, value);
        new_part(f, value, next[i], store(l, function->updates[i].state));
    }
    for (size_t i = 0; i < function->update_count; i++)
        if (next[i] != l->stored[next[i]->value->id])
            new_part(f, next[i]->value, store(l, next[i]->value), next[i]);
    for (size_t i = 0; i < function->output_count; i++) {
        sn_buffer *buffer = store(l, function->outputs[i].value);

        if (strcmp(buffer->kind, "output") != 0 || buffer->index != i)
            new_part(f, buffer->value, buffer, new_buffer(l, "output", i, buffer->value));
    }
}

sn_status sn_fuse(sn_lowering *l)
{
    size_t values = l->graph->value_count;
    fusion f = {l, l->arena, SN_NEW(l->arena, wants, values), SN_NEW(l->arena, bool, values)};

    l->stored = SN_NEW(l->arena, sn_buffer *, values);
    name_buffers(&f);
    place_results(&f);
    for (size_t i = l->function->node_count; i--;)
        SN_TRY(place_node(&f, l->function->nodes[i]));
    for (size_t i = 0; i < l->job_count / 2; i++) {
        sn_job *job = l->jobs[i];

        l->jobs[i] = l->jobs[l->job_count - 1 - i];
        l->jobs[l->job_count - 1 - i] = job;
    }
    return SN_OK;
}
