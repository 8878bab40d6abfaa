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
