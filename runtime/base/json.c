#include "runtime/base/json.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/base/file.h"
#include "runtime/base/map.h"
#include "runtime/base/suggest.h"

/* cJSON takes every control character for white space. */
#define SPACE                                                                                      \
    " \1\2\3\4\5\6\7\10\11\12\13\14\15\16\17\20\21\22\23\24\25\26\27\30\31\32\33\34\35\36\37"

enum { MOST_BYTES = 1 << 30 };

int sn_json_line(const sn_json *doc, const char *at)
{
    int line = 1;

    for (const char *text = doc->text; text < at; text++)
        line += *text == '\n';
    return line;
}

static const char *skip_string(const char *at)
{
    for (at++; *at != '"'; at++)
        at += *at == '\\';
    return at + 1;
}

/* cJSON keeps no positions, but its nodes come in the text's order: find the value after `skip`. */
static const char *find_value(const char *at, size_t skip)
{
    const char *key = NULL;

    for (at += strcspn(at, "{[\""); *(at += strspn(at, SPACE ",:]}"));) {
        const char *start = at;

        if (*at == '"')
            at = skip_string(at);
        else
            at += *at == '{' || *at == '[' ? 1 : strcspn(at, SPACE ",]}");
        if (at[strspn(at, SPACE)] == ':')
            key = start;
        else if (skip-- == 0)
            return key ? key : start;
        else
            key = NULL;
    }
    return at;
}

/* Counts the nodes before `wanted`, and leaves its key path in `path`. */
static bool find_node(size_t *before, sn_buf *path, const cJSON *node, const cJSON *wanted)
{
    size_t mark = path->size, index = 0;

    if (node == wanted)
        return true;
    ++*before;
    for (const cJSON *child = node->child; child; child = child->next, index++) {
        if (child->string)
            sn_buf_printf(path, "%s%s", mark ? "." : "", child->string);
        else
            sn_buf_printf(path, "[%zu]", index);
        if (find_node(before, path, child, wanted))
            return true;
        path->size = mark;
    }
    return false;
}

void sn_json_blame(sn_error *err, const sn_json *doc, const cJSON *node)
{
    sn_buf path = {0};
    size_t before = 0;

    if (find_node(&before, &path, doc->root, node)) {
        if (path.size)
            sn_error_prefix(err, "%s", path.data);
        sn_error_prefix(err, "%s:%d", doc->name, sn_json_line(doc, find_value(doc->text, before)));
    } else {
        sn_error_prefix(err, "%s", doc->name);
    }
    sn_buf_free(&path);
}

static sn_status check_unique(const sn_json *doc, const cJSON *node, sn_arena *scratch,
                              sn_error *err)
{
    enum { FEW = 16 }; /* up to this many keys, comparing beats hashing */
    bool many = cJSON_IsObject(node) && cJSON_GetArraySize(node) > FEW;
    sn_map seen = {0};

    for (cJSON *child = node->child; child; child = child->next) {
        const cJSON *first = child;

        if (many) {
            void **slot = sn_map_slot(&seen, scratch, child->string);

            if (!slot)
                return sn_fail_memory(err);
            first = *slot ? *slot : (*slot = child);
        } else if (child->string) {
            first = sn_json_get(node, child->string);
        }
        if (first != child)
            return sn_json_fail(err, doc, child, "this key is given twice");
        SN_TRY(check_unique(doc, child, scratch, err));
    }
    return SN_OK;
}

/* cJSON cuts a string short at \u0000 and at a malformed \u, and reports neither. */
static const char *find_bad_escape(const char *at)
{
    for (; (at = strchr(at, '\\')); at += 2)
        if (at[1] == 'u' &&
            (strspn(at + 2, "0123456789abcdefABCDEF") < 4 || !strncmp(at + 2, "0000", 4)))
            return at;
    return NULL;
}

/* How many lists and objects are open at `end`. */
static int depth_at(const char *at, const char *end)
{
    int depth = 0;

    for (bool quoted = false; at < end; at++)
        if (quoted && *at == '\\')
            at++;
        else if (!(quoted ^= *at == '"'))
            depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
    return depth;
}

static sn_status syntax_error(const sn_json *doc, const char *at, sn_error *err)
{
    const char *start = at;
    size_t length;

    if (depth_at(doc->text, at) >= CJSON_NESTING_LIMIT)
        return sn_fail(err, SN_ERR_INVALID, "%s:%d: is nested over %d deep", doc->name,
                       sn_json_line(doc, at), CJSON_NESTING_LIMIT);
    /* cJSON puts a missing key one character on, so that a last `,}` looks like the end. */
    if (at > doc->text && at[-1] == '}' && !depth_at(doc->text, at))
        start = --at;
    while (start > doc->text && at - start < 30 && start[-1] != '\n')
        start--;
    start += strspn(start, " \t");
    if (!at[strspn(at, SPACE)])
        return sn_fail(err, SN_ERR_INVALID, "%s:%d: the JSON ends too early", doc->name,
                       sn_json_line(doc, at));
    length = strcspn(start, "\r\n");
    return sn_fail(err, SN_ERR_INVALID,
                   "%s:%d: not valid JSON at `%.*s` (look for a missing or trailing comma, a "
                   "comment, a lone backslash or the wrong quotes)",
                   doc->name, sn_json_line(doc, at), length < 60 ? (int)length : 60, start);
}

static void delete_tree(void *tree)
{
    cJSON_Delete(tree);
}

sn_status sn_json_own(sn_arena *arena, cJSON *tree, sn_error *err)
{
    return tree ? sn_arena_own(arena, tree, delete_tree, err) : sn_fail_memory(err);
}

sn_status sn_json_parse(const sn_json **out, sn_arena *arena, const char *name, const char *text,
                        size_t size, sn_error *err)
{
    sn_json *doc = SN_NEW(arena, sn_json, 1);
    char *copy = SN_NEW(arena, char, size + 1);
    const char *at = copy;
    sn_arena scratch = {0};
    sn_status st;

    if (!doc || !copy || !(doc->name = sn_arena_strdup(arena, name)))
        return sn_fail_memory(err);
    doc->text = size ? memcpy(copy, text, size) : copy;
    if (strlen(copy) != size)
        return sn_fail(err, SN_ERR_INVALID, "%s:%d: holds a NUL byte; JSON must be saved as UTF-8",
                       name, sn_json_line(doc, copy + strlen(copy)));
    errno = 0;
    if (!(doc->root = cJSON_ParseWithLengthOpts(copy, size + 1, &at, true)))
        return errno == ENOMEM ? sn_fail_memory(err) : syntax_error(doc, at, err);
    SN_TRY(sn_json_own(arena, doc->root, err));
    if ((at = find_bad_escape(copy)))
        return syntax_error(doc, at, err);
    st = check_unique(doc, doc->root, &scratch, err);
    sn_arena_free(&scratch);
    *out = doc;
    return st;
}

sn_status sn_json_load(const sn_json **out, sn_arena *arena, const char *path, sn_error *err)
{
    sn_buf text = {0};
    struct stat info;
    sn_status st;

    if (!stat(path, &info) && info.st_size > MOST_BYTES)
        return sn_fail(err, SN_ERR_INVALID, "%s is over 1 GiB, which is too large for JSON", path);
    if (!(st = sn_file_read(&text, path, err)))
        st = sn_json_parse(out, arena, path, text.data, text.size, err);
    sn_buf_free(&text);
    return st;
}

const cJSON *sn_json_get(const cJSON *object, const char *key)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

static sn_status member(const cJSON **out, const sn_json *doc, const cJSON *object, const char *key,
                        cJSON_bool (*is)(const cJSON *), const char *kind, sn_error *err)
{
    const cJSON *node = key ? sn_json_get(object, key) : object;

    if (key && !node)
        return sn_json_fail(err, doc, object, "needs \"%s\", %s", key, kind);
    if (!node || !is(node))
        return sn_json_fail(err, doc, node, "must be %s", kind);
    *out = node;
    return SN_OK;
}

sn_status sn_json_check_keys(const sn_json *doc, const cJSON *node, const char *const *keys,
                             sn_error *err)
{
    SN_TRY(sn_json_object(&node, doc, node, NULL, err));
    for (const cJSON *child = node->child; child; child = child->next) {
        size_t i = 0;

        while (keys[i] && strcmp(keys[i], child->string) != 0)
            i++;
        if (!keys[i]) {
            sn_status st = sn_json_fail(err, doc, child, "unknown key");

            sn_error_suggest(err, child->string, keys);
            return st;
        }
    }
    return SN_OK;
}

sn_status sn_json_string(const char **out, const sn_json *doc, const cJSON *object, const char *key,
                         sn_error *err)
{
    SN_TRY(member(&object, doc, object, key, cJSON_IsString, "a string", err));
    *out = object->valuestring;
    return SN_OK;
}

/* Doubles hold every integer up to 2^53. */
static cJSON_bool is_whole(const cJSON *node)
{
    return cJSON_IsNumber(node) && fabs(node->valuedouble) <= 0x1p53 &&
           node->valuedouble == floor(node->valuedouble);
}

sn_status sn_json_int(int64_t *out, const sn_json *doc, const cJSON *object, const char *key,
                      sn_error *err)
{
    SN_TRY(member(&object, doc, object, key, is_whole, "a whole number", err));
    *out = (int64_t)object->valuedouble;
    return SN_OK;
}

static cJSON_bool is_finite(const cJSON *node)
{
    return cJSON_IsNumber(node) && isfinite(node->valuedouble);
}

sn_status sn_json_number(double *out, const sn_json *doc, const cJSON *object, const char *key,
                         sn_error *err)
{
    SN_TRY(member(&object, doc, object, key, is_finite, "a number", err));
    *out = object->valuedouble;
    return SN_OK;
}

sn_status sn_json_bool(bool *out, const sn_json *doc, const cJSON *object, const char *key,
                       sn_error *err)
{
    SN_TRY(member(&object, doc, object, key, cJSON_IsBool, "true or false", err));
    *out = cJSON_IsTrue(object);
    return SN_OK;
}

sn_status sn_json_array(const cJSON **out, const sn_json *doc, const cJSON *object, const char *key,
                        sn_error *err)
{
    return member(out, doc, object, key, cJSON_IsArray, "a list", err);
}

sn_status sn_json_object(const cJSON **out, const sn_json *doc, const cJSON *object,
                         const char *key, sn_error *err)
{
    return member(out, doc, object, key, cJSON_IsObject, "an object", err);
}

cJSON *sn_json_append(cJSON *list)
{
    cJSON *object = list ? cJSON_CreateObject() : NULL;

    cJSON_AddItemToArray(list, object);
    return object;
}

const char *sn_json_print(sn_arena *arena, const cJSON *tree, bool indented)
{
    char *text = indented ? cJSON_Print(tree) : cJSON_PrintUnformatted(tree);

    return !text || sn_arena_own(arena, text, cJSON_free, NULL) ? NULL : text;
}

cJSON *sn_json_new(sn_arena *arena)
{
    cJSON *object = cJSON_CreateObject();

    return sn_json_own(arena, object, NULL) ? NULL : object;
}

const cJSON *sn_json_at(const cJSON *object, const char *path)
{
    size_t length = strcspn(path, ".");
    const cJSON *member = object && cJSON_IsObject(object) ? object->child : NULL;

    while (member && (strncmp(member->string, path, length) != 0 || member->string[length]))
        member = member->next;
    if (path[length])
        return sn_json_at(member, path + length + 1);
    return cJSON_IsNull(member) ? NULL : member;
}
