/* An op's attributes, from the forms that a file may write to the one that op.h describes. */
#include <string.h>

#include "manifests/expand/expander.h"
#include "runtime/base/dtype.h"

static sn_status resolve(cJSON *parent, const char *key, const sn_frame *frame, const cJSON *node,
                         sn_attribute_kind kind);

/* Adds `item` to an object, or with no key to a list. */
static cJSON *put(cJSON *parent, const char *key, cJSON *item)
{
    if (key)
        cJSON_AddItemToObject(parent, key, item);
    else
        cJSON_AddItemToArray(parent, item);
    return item;
}

static sn_status resolve_tensor(cJSON *out, const sn_frame *frame, const cJSON *node)
{
    static const char *const keys[] = {"dtype", "shape", NULL};
    const sn_expander *x = frame->x;
    const cJSON *shape;

    SN_TRY(sn_json_check_keys(x->doc, node, keys, x->err));
    SN_TRY(sn_json_array(&shape, x->doc, node, "shape", x->err));
    SN_TRY(resolve(out, "dtype", frame, sn_json_get(node, "dtype"), SN_ATTRIBUTE_DTYPE));
    return resolve(out, "shape", frame, shape, SN_ATTRIBUTE_EXPRS);
}

static sn_status resolve_list(cJSON *out, const sn_frame *frame, const cJSON *list,
                              sn_attribute_kind kind)
{
    SN_TRY(sn_json_array(&list, frame->x->doc, list, NULL, frame->x->err));
    for (const cJSON *item = list->child; item; item = item->next)
        if (kind == SN_ATTRIBUTE_TENSORS)
            SN_TRY(resolve_tensor(put(out, NULL, cJSON_CreateObject()), frame, item));
        else
            SN_TRY(resolve(out, NULL, frame, item,
                           kind == SN_ATTRIBUTE_INTS ? SN_ATTRIBUTE_INT : SN_ATTRIBUTE_EXPR));
    return SN_OK;
}

static sn_status find_source(const char **out, const sn_expander *x, const cJSON *node)
{
    const sn_graph_file *file = x->request->file;

    SN_TRY(sn_json_string(out, x->doc, node, NULL, x->err));
    for (size_t i = 0; i < file->source_count; i++)
        if (!strcmp(file->sources[i].name, *out)) {
            *out = file->sources[i].text;
            return SN_OK;
        }
    return sn_expand_fail(x, node, "only a node whose op is written \"cuda\" can name a file");
}

static sn_status resolve(cJSON *parent, const char *key, const sn_frame *frame, const cJSON *node,
                         sn_attribute_kind kind)
{
    const char *text = NULL;
    sn_dtype dtype;
    double number;
    int64_t whole;

    switch (kind) {
    case SN_ATTRIBUTE_NUMBER:
        SN_TRY(sn_frame_number(&number, frame, node));
        put(parent, key, cJSON_CreateNumber(number));
        return SN_OK;
    case SN_ATTRIBUTE_INT:
    case SN_ATTRIBUTE_BOOL:
        SN_TRY(sn_frame_int(&whole, frame, node));
        put(parent, key,
            kind == SN_ATTRIBUTE_INT ? cJSON_CreateNumber((double)whole)
                                     : cJSON_CreateBool(whole != 0));
        return SN_OK;
    case SN_ATTRIBUTE_INTS:
    case SN_ATTRIBUTE_EXPRS:
    case SN_ATTRIBUTE_TENSORS:
        return resolve_list(put(parent, key, cJSON_CreateArray()), frame, node, kind);
    case SN_ATTRIBUTE_GRAPH: /* it depends on the node's inputs, so nodes.c makes it */
        return SN_OK;
    case SN_ATTRIBUTE_WORD:
        SN_TRY(sn_frame_text(&text, frame, node));
        break;
    case SN_ATTRIBUTE_DTYPE:
        SN_TRY(sn_frame_dtype(&dtype, frame, node));
        text = sn_dtype_name(dtype);
        break;
    case SN_ATTRIBUTE_EXPR:
        SN_TRY(sn_frame_expression(&text, frame, node));
        break;
    case SN_ATTRIBUTE_SOURCE:
        SN_TRY(find_source(&text, frame->x, node));
        break;
    }
    put(parent, key, cJSON_CreateString(text));
    return SN_OK;
}

sn_status sn_expand_attributes(cJSON **out, const sn_frame *frame, const cJSON *entry,
                               const sn_op *op)
{
    SN_TRY(sn_json_own(frame->x->arena, *out = cJSON_CreateObject(), frame->x->err));
    for (const sn_attribute *a = op->attributes; a->name; a++) {
        const cJSON *node = sn_json_get(entry, a->name);

        if (node)
            SN_TRY(resolve(*out, a->name, frame, node, a->kind));
    }
    return SN_OK;
}
