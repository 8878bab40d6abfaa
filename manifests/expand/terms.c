/* Numbers, expressions and patterns, as a graph file writes them. */
#include <math.h>
#include <string.h>

#include "manifests/expand/expander.h"
#include "runtime/base/buf.h"
#include "runtime/base/dtype.h"
#include "runtime/base/expr.h"
#include "runtime/base/suggest.h"
#include "runtime/base/words.h"

enum { MAX_STEPS = 4 * SN_MAX_VALUES, LONGEST_TEXT = 4096, MAX_NESTING = 64 };

sn_term sn_term_number(sn_arena *arena, double number)
{
    bool whole = fabs(number) <= 0x1p53 && number == floor(number);

    return (sn_term){.expression = whole ? sn_arena_printf(arena, "%lld", (long long)number) : NULL,
                     .number = number};
}

void sn_frame_define(sn_frame *frame, const char *name, sn_term term)
{
    sn_term *added = SN_NEW(frame->x->arena, sn_term, 1);

    *added = term;
    added->name = name;
    added->next = frame->terms;
    frame->terms = added;
}

static const sn_term *find_term(const sn_frame *frame, const char *name, size_t length)
{
    const sn_term *term = frame->terms;

    while (term && (strncmp(term->name, name, length) != 0 || term->name[length]))
        term = term->next;
    return term;
}

static sn_status refuse_name(const sn_frame *frame, const char *at, size_t length)
{
    const sn_expander *x = frame->x;
    const char *name = sn_arena_printf(x->arena, "%.*s", (int)length, at);
    sn_words known = {0};

    if (find_term(frame, at, length))
        return sn_fail(x->err, SN_ERR_INVALID, "%s is not a whole number", name);
    sn_error_set(x->err, SN_ERR_INVALID, "\"%s\" is not an axis, a config key or a parameter",
                 name);
    for (const sn_term *term = frame->terms; term; term = term->next)
        sn_words_add(&known, x->arena, term->name);
    if (known.count)
        sn_error_suggest(x->err, name, known.items);
    return SN_ERR_INVALID;
}

static sn_status evaluate(sn_term *out, const sn_frame *frame, const char *text);

/* The text from `*at` to the next `end` outside brackets, which `*at` then passes. */
static sn_status take_until(const char **out, const sn_frame *frame, const char **at, char end)
{
    const char *start = *at;

    for (int depth = 0; depth || **at != end; ++*at)
        if (!**at || (depth += !!strchr("([", **at) - !!strchr(")]", **at)) > MAX_NESTING)
            return sn_fail(frame->x->err, SN_ERR_INVALID, "lacks a %c, or is nested over %d deep",
                           end, MAX_NESTING);
    *out = sn_arena_printf(frame->x->arena, "%.*s", (int)((*at)++ - start), start);
    return SN_OK;
}

static sn_status take_number(double *out, const sn_frame *frame, const char **at, char end)
{
    const char *text;
    sn_term term;

    SN_TRY(take_until(&text, frame, at, end));
    SN_TRY(evaluate(&term, frame, text));
    *out = term.number;
    return term.expression && !isnan(*out)
               ? SN_OK
               : sn_fail(frame->x->err, SN_ERR_INVALID,
                         "%s must be a whole number that names no axis", text);
}

static sn_status take_list(const sn_term **out, const sn_frame *frame, const char **at, char end)
{
    const char *name;

    SN_TRY(take_until(&name, frame, at, end));
    *out = find_term(frame, name, strlen(name));
    return *out && (*out)->items ? SN_OK
                                 : sn_fail(frame->x->err, SN_ERR_INVALID, "%s is not a list", name);
}

/* Takes LIST[INDEX], len(LIST) or has(LIST, VALUE) off the front of the text. */
static sn_status take_from_list(double *out, const sn_frame *frame, const char **at)
{
    bool length = !strncmp(*at, "len(", 4), member = !strncmp(*at, "has(", 4);
    const sn_term *list;
    double number = 0;

    *at += length || member ? 4 : 0;
    SN_TRY(take_list(&list, frame, at, (char)(length ? ')' : member ? ',' : '[')));
    if (!length)
        SN_TRY(take_number(&number, frame, at, member ? ')' : ']'));
    *out = length ? fmax(1, (double)list->count) : 0;
    for (size_t i = 0; member && (!i || i < list->count); i++)
        *out = *out != 0 || list->items[i].number == number;
    if (length || member)
        return SN_OK;
    if (list->count && (number >= (double)list->count || number < -(double)list->count))
        return sn_fail(frame->x->err, SN_ERR_INVALID, "%s has %zu items, and so no item %.0f",
                       list->name, list->count, number);
    *out =
        list->items[list->count ? (size_t)(number + (double)list->count) % list->count : 0].number;
    return SN_OK;
}

/* Takes size(VALUE, DIMENSION) off the front of the text. */
static sn_status take_size(const char **out, const sn_frame *frame, const char **at)
{
    const sn_value *value;
    const char *name;
    double dimension;

    *at += strlen("size(");
    SN_TRY(take_until(&name, frame, at, ','));
    SN_TRY(take_number(&dimension, frame, at, ')'));
    if (!frame->values || !(value = sn_map_get(frame->values, name)))
        return sn_fail(frame->x->err, SN_ERR_INVALID, "no value here is called \"%s\"", name);
    if (dimension >= value->rank || dimension < -value->rank)
        return sn_fail(frame->x->err, SN_ERR_INVALID, "%s has no dimension %.0f", name, dimension);
    *out = value->shape[((int)dimension + value->rank) % value->rank].text;
    return SN_OK;
}

/* Writes each term's value in place of its name, which leaves only the axes. */
static sn_status substitute(sn_buf *out, const sn_frame *frame, const char *at)
{
    while (*at) {
        size_t length = sn_expr_name_length(at);
        const sn_term *term = length ? find_term(frame, at, length) : NULL;

        const char *extent;
        double number;

        if (!strncmp(at, "size(", 5)) {
            SN_TRY(take_size(&extent, frame, &at));
            sn_buf_printf(out, "%s", sn_dim_operand(frame->x->arena, extent));
            length = 0;
        } else if (length &&
                   (at[length] == '[' || !strncmp(at, "len(", 4) || !strncmp(at, "has(", 4))) {
            SN_TRY(take_from_list(&number, frame, &at));
            sn_buf_printf(out, "(%.0f)", number);
            length = 0;
        } else if (!length || at[length] == '(') {
            length += !length;
            sn_buf_add(out, at, length);
        } else if (term && term->expression) {
            sn_buf_printf(out, "%s", sn_dim_operand(frame->x->arena, term->expression));
        } else {
            return refuse_name(frame, at, length);
        }
        at += length;
        if (out->size > LONGEST_TEXT)
            return sn_fail(frame->x->err, SN_ERR_INVALID,
                           "comes to over %d characters once its names are filled in",
                           LONGEST_TEXT);
    }
    return SN_OK;
}

static sn_status evaluate(sn_term *out, const sn_frame *frame, const char *text)
{
    const sn_expander *x = frame->x;
    const sn_graph *graph = x->draft ? x->draft->graph : &(sn_graph){0};
    const sn_term *term = find_term(frame, text, strlen(text));
    sn_buf plain = {0};
    int64_t value;
    sn_status st;

    if (term) {
        *out = *term;
        return SN_OK;
    }
    st = substitute(&plain, frame, text);
    *out = (sn_term){.expression = sn_arena_strdup(x->arena, sn_buf_text(&plain)), .number = NAN};
    sn_buf_free(&plain);
    if (st)
        return st;
    if (!sn_expr_eval(&value, out->expression, NULL, 0, NULL)) {
        *out = sn_term_number(x->arena, (double)value);
        return SN_OK;
    }
    return sn_graph_eval_largest(&value, graph, out->expression, x->err);
}

sn_status sn_frame_term(sn_term *out, const sn_frame *frame, const cJSON *node)
{
    const sn_expander *x = frame->x;

    if (cJSON_IsString(node))
        return sn_expand_blame(x, node, evaluate(out, frame, node->valuestring));
    if (!cJSON_IsNumber(node) && !cJSON_IsBool(node))
        return sn_expand_fail(x, node, "must be a number or an expression");
    *out = sn_term_number(x->arena, cJSON_IsBool(node) ? cJSON_IsTrue(node) : node->valuedouble);
    return SN_OK;
}

sn_status sn_frame_expression(const char **out, const sn_frame *frame, const cJSON *node)
{
    sn_term term;

    SN_TRY(sn_frame_term(&term, frame, node));
    *out = term.expression;
    return *out ? SN_OK : sn_expand_fail(frame->x, node, "must be a whole number");
}

sn_status sn_frame_number(double *out, const sn_frame *frame, const cJSON *node)
{
    sn_term term;

    SN_TRY(sn_frame_term(&term, frame, node));
    *out = term.number;
    return isfinite(*out) ? SN_OK
                          : sn_expand_fail(frame->x, node, "must be a number that names no axis");
}

sn_status sn_frame_int(int64_t *out, const sn_frame *frame, const cJSON *node)
{
    sn_term term;

    SN_TRY(sn_frame_term(&term, frame, node));
    if (!term.expression || isnan(term.number))
        return sn_expand_fail(frame->x, node, "must be a whole number that names no axis");
    *out = (int64_t)term.number;
    return SN_OK;
}

sn_status sn_frame_fill(const char **out, const sn_frame *frame, const char *pattern,
                        const cJSON *node)
{
    const sn_expander *x = frame->x;
    const char *done = "", *open;

    if (strlen(pattern) > LONGEST_TEXT)
        return sn_expand_fail(x, node, "has over %d characters", LONGEST_TEXT);
    while ((open = strchr(pattern, '{'))) {
        const char *close = strchr(open, '}'), *inner;
        sn_term term;

        if (!close)
            return sn_expand_fail(x, node, "has a { with no }");
        inner = sn_arena_printf(x->arena, "%.*s", (int)(close - open - 1), open + 1);
        SN_TRY(sn_expand_blame(x, node, evaluate(&term, frame, inner)));
        if (!term.word && (!term.expression || isnan(term.number)))
            return sn_expand_fail(x, node, "{%s} must be a word, or a number that names no axis",
                                  inner);
        done = sn_arena_printf(x->arena, "%s%.*s%s", done, (int)(open - pattern), pattern,
                               term.word ? term.word : term.expression);
        pattern = close + 1;
    }
    *out = *done ? sn_arena_printf(x->arena, "%s%s", done, pattern) : pattern;
    return SN_OK;
}

sn_status sn_frame_text(const char **out, const sn_frame *frame, const cJSON *node)
{
    SN_TRY(sn_json_string(out, frame->x->doc, node, NULL, frame->x->err));
    return sn_frame_fill(out, frame, *out, node);
}

sn_status sn_frame_dtype(sn_dtype *out, const sn_frame *frame, const cJSON *node)
{
    const sn_graph *graph = frame->x->draft->graph;
    const char *tag = "model";

    if (node)
        SN_TRY(sn_frame_text(&tag, frame, node));
    *out = graph->dtype;
    if (!strcmp(tag, "model") || (sn_dtype_parse(out, tag) && sn_graph_allows(graph, *out)))
        return SN_OK;
    return sn_expand_fail(frame->x, node, "must be \"model\", \"fp32\" or \"i64\"");
}

sn_status sn_frame_shape(sn_value *out, const sn_frame *frame, const cJSON *list)
{
    const sn_expander *x = frame->x;
    const char *text;

    SN_TRY(sn_json_array(&list, x->doc, list, NULL, x->err));
    if (cJSON_GetArraySize(list) > SN_MAX_RANK)
        return sn_expand_fail(x, list, "has over %d dimensions", SN_MAX_RANK);
    for (const cJSON *item = list->child; item; item = item->next) {
        sn_dim *dim = &out->shape[out->rank++];

        SN_TRY(sn_frame_expression(&text, frame, item));
        SN_TRY(sn_expand_blame(x, item, sn_dim_make(dim, x->arena, x->draft->graph, text, x->err)));
    }
    return SN_OK;
}

sn_status sn_frame_when(bool *out, const sn_frame *frame, const cJSON *entry)
{
    const cJSON *when = sn_json_get(entry, "when");
    int64_t truth = 1;

    if (when)
        SN_TRY(sn_frame_int(&truth, frame, when));
    *out = truth;
    return SN_OK;
}

sn_status sn_frame_each(const sn_frame *frame, const cJSON *entry,
                        sn_status (*visit)(const sn_frame *frame, const cJSON *entry))
{
    sn_expander *x = frame->x;
    const cJSON *repeat = sn_json_get(entry, "repeat");
    const char *index = "i";
    int64_t count = 1;
    bool wanted;

    if (repeat)
        SN_TRY(sn_frame_int(&count, frame, repeat));
    if (count < 0)
        return sn_expand_fail(x, repeat, "comes to %lld, which is below 0", (long long)count);
    if (count > MAX_STEPS)
        return sn_expand_fail(x, repeat, "comes to %lld, and a graph has at most %d steps",
                              (long long)count, MAX_STEPS);
    if (sn_json_get(entry, "index"))
        SN_TRY(sn_json_string(&index, x->doc, entry, "index", x->err));
    for (int64_t i = 0; i < count; i++) {
        sn_frame inner = *frame;

        if (++x->steps > MAX_STEPS)
            return sn_expand_fail(x, entry, "the graph has over %d steps", MAX_STEPS);
        if (repeat)
            sn_frame_define(&inner, index, sn_term_number(x->arena, (double)i));
        SN_TRY(sn_frame_when(&wanted, &inner, entry));
        if (wanted)
            SN_TRY(visit(&inner, entry));
    }
    return SN_OK;
}
