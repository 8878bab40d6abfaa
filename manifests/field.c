#include "manifests/field.h"

#include <string.h>

#include "manifests/axis.h"

sn_status sn_check_text(const sn_json *doc, const cJSON *node, sn_error *err)
{
    const char *text;

    SN_TRY(sn_json_string(&text, doc, node, NULL, err));
    return *text ? SN_OK : sn_json_fail(err, doc, node, "must not be empty");
}

sn_status sn_check_each(sn_checker *check, const sn_json *doc, const cJSON *node, sn_error *err)
{
    for (const cJSON *child = node->child; child; child = child->next)
        SN_TRY(check(doc, child, err));
    return SN_OK;
}

sn_status sn_check_texts(const sn_json *doc, const cJSON *node, sn_error *err)
{
    if (cJSON_IsString(node))
        return sn_check_text(doc, node, err);
    SN_TRY(sn_json_array(&node, doc, node, NULL, err));
    return sn_check_each(sn_check_text, doc, node, err);
}

static sn_status check_scalar(const sn_json *doc, const cJSON *node, sn_error *err)
{
    if (cJSON_IsString(node) || cJSON_IsNumber(node) || cJSON_IsBool(node))
        return sn_check_exact(doc, node, err);
    return sn_json_fail(err, doc, node, "must be a string or a number");
}

sn_status sn_check_arguments(const sn_json *doc, const cJSON *node, sn_error *err)
{
    if (!cJSON_IsArray(node))
        return sn_json_fail(err, doc, node,
                            "must be a list with one argument in each string; no shell splits it");
    return sn_check_each(check_scalar, doc, node, err);
}

sn_status sn_check_variables(const sn_json *doc, const cJSON *node, sn_error *err)
{
    SN_TRY(sn_json_object(&node, doc, node, NULL, err));
    for (const cJSON *child = node->child; child; child = child->next)
        if (!*child->string || strchr(child->string, '='))
            return sn_json_fail(err, doc, child, "a name must not be empty or hold \"=\"");
    return sn_check_each(check_scalar, doc, node, err);
}

sn_status sn_check_flag(const sn_json *doc, const cJSON *node, sn_error *err)
{
    bool value;

    return sn_json_bool(&value, doc, node, NULL, err);
}

sn_status sn_check_hash(const sn_json *doc, const cJSON *node, sn_error *err)
{
    const char *text;

    SN_TRY(sn_json_string(&text, doc, node, NULL, err));
    if (strlen(text) != 64 || text[strspn(text, "0123456789abcdefABCDEF")])
        return sn_json_fail(err, doc, node, "must be 64 hex digits");
    return SN_OK;
}

sn_status sn_check_pair(const sn_json *doc, const cJSON *node, const char *const *keys,
                        sn_checker *check_second, sn_error *err)
{
    const cJSON *second = sn_json_get(node, keys[1]);
    const char *text;

    if (!cJSON_IsObject(node))
        return sn_check_text(doc, node, err);
    SN_TRY(sn_json_check_keys(doc, node, keys, err));
    SN_TRY(sn_json_string(&text, doc, node, keys[0], err));
    return second ? check_second(doc, second, err) : SN_OK;
}
