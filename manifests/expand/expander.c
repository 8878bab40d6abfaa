#include "manifests/expand/expander.h"

sn_status sn_expand_object(const cJSON **out, const sn_expander *x, const cJSON *parent,
                           const char *key)
{
    static const cJSON empty = {.type = cJSON_Object};

    *out = &empty;
    return sn_json_get(parent, key) ? sn_json_object(out, x->doc, parent, key, x->err) : SN_OK;
}

sn_status sn_expand_list(const cJSON **out, const sn_expander *x, const cJSON *parent,
                         const char *key)
{
    static const cJSON empty = {.type = cJSON_Array};

    *out = &empty;
    return sn_json_get(parent, key) ? sn_json_array(out, x->doc, parent, key, x->err) : SN_OK;
}
