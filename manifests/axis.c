#include "manifests/axis.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "runtime/base/dtype.h"

#define DIGITS "0123456789"

enum { LONGEST_TUPLE = 64 };

bool sn_is_word(const char *text)
{
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "_-+.";

    return *text && !text[strspn(text, letters)];
}

sn_status sn_check_exact(const sn_json *doc, const cJSON *node, sn_error *err)
{
    double size = cJSON_IsNumber(node) ? fabs(node->valuedouble) : 0;

    /* One such as 1e18 was not written with so many. */
    if (size >= 0x1p53 && size <= 0x1p64 && fmod(size, 1e6) != 0)
        return sn_json_fail(err, doc, node, "a number this long loses digits; put it in quotes");
    return SN_OK;
}

static const char *spell(sn_arena *arena, const char *axis, const char *word)
{
    if (!strcmp(axis, "dtype"))
        return sn_dtype_tag(word);
    if (!strcmp(axis, "arch") && !strncasecmp(word, "sm_", 3)) {
        char *lower = sn_arena_strdup(arena, word);

        for (char *at = lower; *at; at++)
            if (*at >= 'A' && *at <= 'Z')
                *at += 'a' - 'A';
        return lower;
    }
    return word;
}

/* Whole numbers joined by `separator`, as a list; NULL if the text is anything else. */
static cJSON *split_numbers(const char *text, const char *separators)
{
    cJSON *list = cJSON_CreateArray();

    for (;; text++) {
        size_t length = strspn(text, DIGITS);

        if (!length || length > 15 || (length > 1 && *text == '0'))
            break;
        cJSON_AddItemToArray(list, cJSON_CreateNumber((double)strtoll(text, NULL, 10)));
        if (!*(text += length))
            return list;
        if (!strchr(separators, *text))
            break;
    }
    cJSON_Delete(list);
    return NULL;
}

/* On other axes, "2027-1" may be a word. */
static bool is_size(const char *axis)
{
    return !strcmp(axis, "batch") || !strcmp(axis, "seq") || !strcmp(axis, "dims");
}

/* The value that a string spells. */
static const cJSON *decode(sn_arena *arena, const char *axis, const char *text)
{
    cJSON *list = split_numbers(text, "xX"), *node;

    if (list && list->child->next) {
        node = list;
        list = NULL;
    } else if (list) {
        node = cJSON_CreateNumber(list->child->valuedouble);
    } else if ((list = split_numbers(text, "-")) && cJSON_GetArraySize(list) == 2 &&
               (list->child->valuedouble <= list->child->next->valuedouble || is_size(axis))) {
        node = cJSON_CreateObject();
        cJSON_AddNumberToObject(node, "min", list->child->valuedouble);
        cJSON_AddNumberToObject(node, "max", list->child->next->valuedouble);
    } else {
        node = cJSON_CreateString(spell(arena, axis, text));
    }
    cJSON_Delete(list);
    sn_json_own(arena, node, NULL);
    return node;
}

static sn_status read_tuple(sn_coordinate *out, sn_arena *arena, const sn_json *doc,
                            const cJSON *node, sn_error *err)
{
    out->text = "";
    if (cJSON_GetArraySize(node) < 2 || cJSON_GetArraySize(node) > LONGEST_TUPLE)
        return sn_json_fail(err, doc, node, "a tuple needs from 2 to %d numbers", LONGEST_TUPLE);
    for (const cJSON *part = node->child; part; part = part->next) {
        int64_t value;

        SN_TRY(sn_json_int(&value, doc, part, NULL, err));
        out->text =
            sn_arena_printf(arena, "%s%s%lld", out->text, *out->text ? "x" : "", (long long)value);
    }
    return SN_OK;
}

/* `written` is what the file has, which may be the range's text. */
static sn_status read_range(sn_coordinate *out, sn_arena *arena, const sn_json *doc,
                            const cJSON *node, const cJSON *written, sn_error *err)
{
    int64_t min, max;

    SN_TRY(sn_json_check_keys(doc, node, (const char *[]){"min", "max", NULL}, err));
    SN_TRY(sn_json_int(&min, doc, node, "min", err));
    SN_TRY(sn_json_int(&max, doc, node, "max", err));
    if (min < 0 || min > max)
        return sn_json_fail(err, doc, written, "a range needs 0 <= min <= max");
    out->text = sn_arena_printf(arena, "%lld-%lld", (long long)min, (long long)max);
    out->json = decode(arena, out->axis, out->text);
    return SN_OK;
}

const char *sn_number_text(sn_arena *arena, double number)
{
    const char *text = sn_arena_printf(arena, "%.15g", number);

    return strtod(text, NULL) == number ? text : sn_arena_printf(arena, "%.17g", number);
}

sn_status sn_coordinate_read(sn_coordinate *out, sn_arena *arena, const char *axis,
                             const sn_json *doc, const cJSON *node, sn_error *err)
{
    const cJSON *written = node;

    if (cJSON_IsString(node)) {
        if (!sn_is_word(node->valuestring))
            return sn_json_fail(err, doc, node,
                                "\"%s\" goes into file names, so it may hold only letters, digits "
                                "and _-+.",
                                node->valuestring);
        node = decode(arena, axis, node->valuestring);
    } else if (cJSON_IsBool(node)) {
        node = decode(arena, axis, cJSON_IsTrue(node) ? "true" : "false");
    }
    *out = (sn_coordinate){axis, node->valuestring, node};
    if (cJSON_IsArray(node))
        return read_tuple(out, arena, doc, node, err);
    if (cJSON_IsObject(node))
        return read_range(out, arena, doc, node, written, err);
    SN_TRY(sn_check_exact(doc, node, err));
    if (cJSON_IsNumber(node) && isfinite(node->valuedouble))
        out->text = sn_number_text(arena, node->valuedouble);
    return out->text ? SN_OK
                     : sn_json_fail(err, doc, node, "must be a number, a word, a tuple or a range");
}

sn_status sn_coordinate_parse(sn_coordinate *out, sn_arena *arena, const char *axis,
                              const char *text, sn_error *err)
{
    cJSON node = {.type = cJSON_String, .valuestring = (char *)text};
    sn_json doc = {axis, "", &(cJSON){0}};

    return sn_coordinate_read(out, arena, axis, &doc, &node, err);
}

bool sn_coordinate_bounds(int64_t *min, int64_t *max, const sn_coordinate *value)
{
    const cJSON *low = cJSON_IsObject(value->json) ? sn_json_get(value->json, "min") : value->json;
    const cJSON *high = cJSON_IsObject(value->json) ? sn_json_get(value->json, "max") : value->json;

    if (!cJSON_IsNumber(low) || low->valuedouble != floor(low->valuedouble) ||
        fabs(low->valuedouble) > 0x1p53)
        return false;
    *min = (int64_t)low->valuedouble;
    *max = (int64_t)high->valuedouble;
    return true;
}
