#include "manifests/init/draft.h"

#include <string.h>

static sn_status add_values(cJSON **out, const sn_init *init, const char *axis, const char *list)
{
    char *rest = sn_arena_strdup(init->arena, list);
    sn_coordinate value;

    if (!*out)
        sn_json_own(init->arena, *out = cJSON_CreateArray(), NULL);
    for (const char *text; (text = strsep(&rest, ","));) {
        SN_TRY(sn_coordinate_parse(&value, init->arena, axis, text + strspn(text, " "), init->err));
        cJSON_AddItemToArray(*out, cJSON_Duplicate(value.json, true));
    }
    return SN_OK;
}

sn_status sn_init_axis(cJSON **out, const sn_init *init, const char *axis)
{
    size_t length = strlen(axis);

    *out = NULL;
    for (size_t i = 0; !strcmp(axis, "arch") && i < init->matrix.archs.count; i++)
        SN_TRY(add_values(out, init, axis, init->matrix.archs.items[i]));
    for (size_t i = 0; i < init->matrix.axes.count; i++)
        if (!strncmp(init->matrix.axes.items[i], axis, length) &&
            init->matrix.axes.items[i][length] == '=')
            SN_TRY(add_values(out, init, axis, init->matrix.axes.items[i] + length + 1));
    return SN_OK;
}

const char *sn_init_word(sn_arena *arena, const char *text)
{
    char *word = sn_arena_strdup(arena, text + strspn(text, ".-"));

    for (char *c = word; *c; c++)
        if (!sn_is_word((char[]){'a', *c, '\0'}))
            *c = '_';
    return *word ? word : "model";
}

sn_status sn_init_set_axis(cJSON *matrix, const sn_init *init, const char *axis, const char *usual)
{
    cJSON *values;

    SN_TRY(sn_init_axis(&values, init, axis));
    if (!sn_json_get(matrix, axis))
        cJSON_AddItemToObject(matrix, axis,
                              values ? cJSON_Duplicate(values, true) : cJSON_Parse(usual));
    return SN_OK;
}

sn_status sn_init_set_arch(cJSON *matrix, const sn_init *init, const sn_init_model *model)
{
    return sn_init_set_axis(matrix, init, "arch",
                            model->target ? sn_arena_printf(init->arena, "[\"%s\"]", model->target)
                                          : "[\"sm_80\", \"sm_90a\"]");
}

cJSON *sn_init_root(const sn_init *init, const sn_init_model *model)
{
    cJSON *root = sn_json_new(init->arena);

    cJSON_AddStringToObject(root, "name", sn_init_word(init->arena, model->name));
    cJSON_AddStringToObject(root, "version", "1");
    return root;
}
