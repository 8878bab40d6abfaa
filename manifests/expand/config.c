/* A model's config, read through the keys that the graph file declares. */
#include <math.h>
#include <string.h>

#include "manifests/expand/expander.h"

const cJSON *sn_expand_config_root(const sn_graph_request *request)
{
    return request->config || !request->config_doc ? request->config : request->config_doc->root;
}

/* The member of `only` that stands for `value`: in a list its equal, in an object its meaning. */
static const cJSON *find_choice(const cJSON *only, const cJSON *value)
{
    if (cJSON_IsObject(only))
        return cJSON_IsString(value) ? sn_json_get(only, value->valuestring) : NULL;
    for (const cJSON *choice = only->child; choice; choice = choice->next)
        if (cJSON_Compare(choice, value, true))
            return choice;
    return NULL;
}

static void append_json(sn_error *err, const cJSON *value)
{
    char *text = cJSON_PrintUnformatted(value);

    sn_error_append(err, "%.200s", text);
    cJSON_free(text);
}

/* A list passes when each of its items does. */
static sn_status check_choice(const sn_expander *x, const cJSON *only, const cJSON *value)
{
    if (cJSON_IsArray(value)) {
        for (const cJSON *item = value->child; item; item = item->next)
            SN_TRY(check_choice(x, only, item));
        return SN_OK;
    }
    if (find_choice(only, value))
        return SN_OK;
    sn_error_set(x->err, SN_ERR_UNSUPPORTED, "the graph %s does not implement ", x->doc->name);
    append_json(x->err, value);
    for (const cJSON *choice = only->child; choice; choice = choice->next) {
        sn_error_append(x->err, choice == only->child ? ", only " : ", ");
        if (choice->string)
            sn_error_append(x->err, "\"%s\"", choice->string);
        else
            append_json(x->err, choice);
    }
    sn_json_blame(x->err, x->request->config_doc, value);
    return SN_ERR_UNSUPPORTED;
}

/* The first value that the config has for a key. Each of them must be one that is implemented. */
static sn_status find_value(const cJSON **out, const sn_expander *x, const cJSON *key)
{
    const cJSON *only = sn_json_get(key, "only"), *from, *path;
    const char *text = key->string;

    *out = NULL;
    SN_TRY(sn_expand_list(&from, x, key, "from"));
    path = from->child;
    do {
        const cJSON *value;

        if (path)
            SN_TRY(sn_json_string(&text, x->doc, path, NULL, x->err));
        if ((value = sn_json_at(sn_expand_config_root(x->request), text)) && only)
            SN_TRY(check_choice(x, only, value));
        *out = *out ? *out : value;
    } while (path && (path = path->next));
    return SN_OK;
}

static sn_status read_typed(sn_term *out, const sn_expander *x, const cJSON *value,
                            const char *type)
{
    const sn_json *doc = x->request->config_doc;
    double number;
    int64_t whole;
    bool truth;

    if (!strcmp(type, "bool")) {
        SN_TRY(sn_json_bool(&truth, doc, value, NULL, x->err));
        number = truth;
    } else if (!strcmp(type, "number")) {
        SN_TRY(sn_json_number(&number, doc, value, NULL, x->err));
    } else {
        SN_TRY(sn_json_int(&whole, doc, value, NULL, x->err));
        if (whole < 1)
            return sn_json_fail(x->err, doc, value, "must be at least 1");
        number = (double)whole;
    }
    *out = sn_term_number(x->arena, number);
    return SN_OK;
}

/* A key with "only" and no value is just a check, and defines nothing. */
static sn_status define_choice(sn_frame *frame, const cJSON *key, const cJSON *value)
{
    const cJSON *choice = value ? find_choice(sn_json_get(key, "only"), value) : NULL;
    sn_term term = {.word = cJSON_GetStringValue(choice), .number = NAN};

    if (!choice)
        return SN_OK;
    if (!term.word)
        SN_TRY(sn_frame_term(&term, frame, choice));
    sn_frame_define(frame, key->string, term);
    return SN_OK;
}

/* Its items are whole numbers, or words that "only" gives numbers for. */
static sn_status define_list(sn_frame *frame, const cJSON *key, const cJSON *value,
                             const sn_json *doc)
{
    const sn_expander *x = frame->x;
    const cJSON *only = sn_json_get(key, "only"),
                *item = cJSON_IsArray(value) ? value->child : value;
    size_t count = cJSON_IsArray(value) ? (size_t)cJSON_GetArraySize(value) : 0;
    sn_term *items = SN_NEW(x->arena, sn_term, count + 1);

    if (!item)
        return sn_json_fail(x->err, doc, value, "must not be empty");
    for (size_t i = 0; !i || i < count; i++, item = item->next) {
        const cJSON *choice = cJSON_IsObject(only) ? find_choice(only, item) : NULL;
        int64_t whole;

        SN_TRY(sn_json_int(&whole, choice ? x->doc : doc, choice ? choice : item, NULL, x->err));
        items[i] = sn_term_number(x->arena, (double)whole);
    }
    sn_frame_define(frame, key->string, (sn_term){.number = NAN, items, count});
    return SN_OK;
}

static sn_status define_key(sn_frame *frame, const cJSON *key)
{
    static const char *const keys[] = {"about", "type", "from", "default", "only", NULL};
    static const char *types[] = {"count", "number", "bool", "list"};
    const sn_expander *x = frame->x;
    const cJSON *only = sn_json_get(key, "only"), *fallback = sn_json_get(key, "default"), *value;
    const char *type = "count";
    sn_term term;

    SN_TRY(sn_json_check_keys(x->doc, key, keys, x->err));
    if (sn_json_get(key, "type"))
        SN_TRY(sn_json_string(&type, x->doc, key, "type", x->err));
    if (!sn_words_has((sn_words){types, SN_COUNT(types)}, type))
        return sn_expand_fail(x, key,
                              "its type must be \"count\", \"number\", \"bool\" or \"list\"");
    if (only && !cJSON_IsArray(only) && !cJSON_IsObject(only))
        return sn_expand_fail(x, only, "must be a list or an object");
    SN_TRY(find_value(&value, x, key));
    if (!strcmp(type, "list") && (value || fallback))
        return define_list(frame, key, value ? value : fallback,
                           value ? x->request->config_doc : x->doc);
    if (only && strcmp(type, "list") != 0)
        return define_choice(frame, key, value ? value : fallback);
    if (value)
        SN_TRY(read_typed(&term, x, value, type));
    else if (fallback)
        SN_TRY(sn_frame_term(&term, frame, fallback));
    else if (x->request->config_doc)
        return sn_json_fail(x->err, x->request->config_doc, sn_expand_config_root(x->request),
                            "lacks \"%s\", which the graph %s needs", key->string, x->doc->name);
    else
        return sn_expand_fail(x, key, "has no default, so the model needs a \"config\"");
    sn_frame_define(frame, key->string, term);
    return SN_OK;
}

sn_status sn_expand_config(sn_frame *frame)
{
    const sn_expander *x = frame->x;
    const sn_json *doc = x->request->config_doc;
    const cJSON *root = sn_expand_config_root(x->request), *list;
    int64_t truth;

    sn_frame_define(frame, "gguf", sn_term_number(x->arena, x->request->gguf));
    if (doc)
        SN_TRY(sn_json_object(&root, doc, root, NULL, x->err));
    SN_TRY(sn_expand_object(&list, x, x->doc->root, "config"));
    for (const cJSON *key = list->child; key; key = key->next)
        SN_TRY(define_key(frame, key));
    SN_TRY(sn_expand_list(&list, x, x->doc->root, "require"));
    for (const cJSON *item = list->child; item; item = item->next) {
        const char *text;

        SN_TRY(sn_json_string(&text, x->doc, item, NULL, x->err));
        SN_TRY(sn_frame_int(&truth, frame, item));
        if (!truth)
            return sn_fail(x->err, SN_ERR_UNSUPPORTED, "%s: the graph %s needs %s",
                           doc ? doc->name : "the default config", x->doc->name, text);
    }
    return SN_OK;
}
