/* The names of values: the file's own short ones, and those that checkpoints and PyTorch use. */
#include <string.h>

#include "manifests/expand/expander.h"
#include "runtime/base/words.h"

enum { MAX_NAMES = 64 };

sn_status sn_frame_value(const sn_value **out, const sn_frame *frame, const cJSON *node)
{
    const char *name;

    SN_TRY(sn_frame_text(&name, frame, node));
    if (!(*out = sn_map_get(frame->values, name)))
        return sn_expand_fail(frame->x, node, "no input or earlier \"out\" here is called \"%s\"",
                              name);
    return SN_OK;
}

void sn_frame_bind(const sn_frame *frame, const char *name, const sn_value *value)
{
    *sn_map_slot(frame->values, frame->x->arena, name) = (void *)value;
}

const char *sn_frame_path(const sn_frame *frame, const char *name)
{
    if (*name == '/' || !*frame->module)
        return name + (*name == '/');
    return sn_arena_printf(frame->x->arena, "%s.%s", frame->module, name);
}

/*
 * `to` with each star replaced by what the same star in `from` matches, which is the least that
 * lets the text after it follow. NULL if `name` does not match.
 */
static const char *rewrite(sn_arena *arena, const char *name, const char *from, const char *to)
{
    size_t head = strcspn(from, "*"), to_head = strcspn(to, "*"), between;
    const char *end, *rest;

    if (!from[head])
        return strcmp(name, from) ? NULL : to;
    if (strncmp(name, from, head) != 0)
        return NULL;
    name += head, from += head + 1;
    if (strlen(name) <= (between = strcspn(from, "*")))
        return NULL;
    end = from[between] ? memmem(name + 1, strlen(name + 1), from, between)
                        : name + strlen(name) - between;
    if (!end || !(rest = rewrite(arena, end, from, to + to_head + !!to[to_head])))
        return NULL;
    return to[to_head] ? sn_arena_printf(arena, "%.*s%.*s%s", (int)to_head, to, (int)(end - name),
                                         name, rest)
                       : to;
}

/* An alias applies to the names that the aliases before it gave, too. */
static sn_status apply_alias(sn_words *names, sn_expander *x, const cJSON *alias)
{
    static const char *const keys[] = {"about", "name", "also", "when", NULL};
    const char *from, *to;
    bool wanted;

    SN_TRY(sn_json_check_keys(x->doc, alias, keys, x->err));
    SN_TRY(sn_json_string(&from, x->doc, alias, "name", x->err));
    SN_TRY(sn_json_string(&to, x->doc, alias, "also", x->err));
    SN_TRY(sn_frame_when(&wanted, &(sn_frame){x, x->globals}, alias));
    for (size_t i = 0, count = names->count; wanted && i < count; i++) {
        const char *other = rewrite(x->arena, names->items[i], from, to);

        if (other && !sn_words_has(*names, other))
            sn_words_add(names, x->arena, other);
    }
    if (names->count > MAX_NAMES)
        return sn_expand_fail(x, alias, "gives %s over %d names", *names->items, MAX_NAMES);
    return SN_OK;
}

sn_status sn_frame_name(const sn_frame *frame, const sn_value *value, const char *name)
{
    sn_expander *x = frame->x;
    sn_words names = {0};
    const cJSON *aliases;

    sn_words_add(&names, x->arena, name);
    SN_TRY(sn_expand_list(&aliases, x, x->doc->root, "aliases"));
    for (const cJSON *alias = aliases->child; alias; alias = alias->next)
        SN_TRY(apply_alias(&names, x, alias));
    for (size_t i = 0; i < names.count; i++)
        SN_TRY(sn_draft_name(x->draft, value, names.items[i], x->err));
    return SN_OK;
}
