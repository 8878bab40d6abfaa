#include "cache/remote.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cache/download.h"
#include "cache/scheme.h"
#include "cache/tree.h"
#include "cache/url.h"
#include "runtime/base/crew.h"
#include "runtime/base/file.h"
#include "runtime/base/path.h"

enum { FORMAT = 1, MEMBERS_AT_ONCE = 6 };

sn_status sn_remotes_add(sn_remotes *remotes, sn_arena *arena, const char *url, const char *folder,
                         sn_error *err)
{
    sn_address address;

    if (!sn_url_is_remote(url) && (strpbrk(url, "*?") || url[strcspn(url, ":/")] == ':'))
        return sn_fail(
            err, SN_ERR_INVALID,
            "a remote is a folder or SCHEME://..., and this has a wildcard or a colon with no //");
    if (!sn_url_is_remote(url))
        url = sn_path_join(arena, folder, url);
    SN_TRY(sn_locate(&address, arena, sn_scheme_join(arena, url, "records"), err));
    if (!sn_words_has(remotes->urls, url))
        sn_words_add(&remotes->urls, arena, url);
    return SN_OK;
}

const char *sn_remote_object_name(sn_arena *arena, const sn_digest *sha256)
{
    return sn_arena_printf(arena, "objects/%.2s/%s", sha256->hex, sha256->hex);
}

const char *sn_remote_record_name(sn_arena *arena, const sn_digest *recipe)
{
    return sn_arena_printf(arena, "records/%.2s/%s.json", recipe->hex, recipe->hex);
}

const char *sn_remote_record_text(sn_arena *arena, const sn_record *record)
{
    cJSON *root = sn_json_new(arena);

    cJSON_AddNumberToObject(root, "format", FORMAT);
    cJSON_AddStringToObject(root, "recipe", record->recipe.hex);
    cJSON_AddStringToObject(root, "stem", record->stem);
    cJSON_AddStringToObject(root, "version", record->version);
    sn_object_write(root, &record->object);
    return sn_arena_printf(arena, "%s\n", sn_json_print(arena, root, false));
}

/* One question, put to each remote in turn. */
typedef struct question {
    const sn_remotes *remotes;
    sn_arena *arena;
    const char *name;
    sn_status (*ask)(struct question *q, sn_address at, sn_error *err);
    const char *answered_by;
    sn_record *record;
    const sn_object *object;
} question;

static sn_status ask_one(question *q, const char *url, sn_error *err)
{
    /* A remote that denies its records may still serve pinned objects, as plain http does. */
    const char *down = sn_arena_printf(q->arena, "down %s", url);
    const char *shut = sn_arena_printf(q->arena, "shut %.7s %s", q->name, url), *trouble;
    sn_net *net = q->remotes->net;
    sn_address at;
    sn_status st;

    if ((trouble = sn_net_trouble(net, down)))
        return sn_fail(err, SN_ERR_OUTAGE, "%s", trouble);
    if ((trouble = sn_net_trouble(net, shut)))
        return sn_fail(err, SN_ERR_DENIED, "%s", trouble);
    SN_TRY(sn_locate(&at, q->arena, sn_scheme_join(q->arena, url, q->name), err));
    st = q->ask(q, at, err);
    if (st == SN_ERR_IO && at.path && access(at.path, R_OK))
        st = errno == EACCES ? SN_ERR_DENIED : SN_ERR_OUTAGE;
    /* A store that hides which names it has denies each miss, so that shuts nothing. */
    if (st == SN_ERR_OUTAGE ? sn_net_report(net, down, err->message)
                            : st == SN_ERR_DENIED &&
                                  sn_net_report(net, sn_arena_printf(q->arena, "told %s", url), ""))
        sn_net_note(net, "the remote %s is %s: %s", sn_url_redact(q->arena, url),
                    st == SN_ERR_OUTAGE ? "out of reach" : "denying access", err->message);
    if (st == SN_ERR_DENIED && !strstr(err->message, "HTTP 403"))
        sn_net_report(net, shut, err->message);
    return st;
}

static sn_status ask_all(question *q, sn_error *err)
{
    sn_status worst = sn_fail(err, SN_ERR_NOT_FOUND,
                              q->remotes->urls.count ? "not found in" : "there is no remote");

    for (size_t i = 0; i < q->remotes->urls.count; i++) {
        sn_error why;
        sn_status st = ask_one(q, q->remotes->urls.items[i], &why);

        q->answered_by = sn_url_redact(q->arena, q->remotes->urls.items[i]);
        if (!st)
            return SN_OK;
        if (worst == SN_ERR_NOT_FOUND && st == SN_ERR_NOT_FOUND)
            sn_error_append(err, "%s %s", i ? "," : "", q->answered_by);
        else if (worst == SN_ERR_NOT_FOUND)
            worst = sn_fail(err, st, "%s", why.message);
    }
    return worst;
}

static sn_status ask_record(question *q, sn_address at, sn_error *err)
{
    sn_request request = {.to = at};
    sn_record *record = q->record;
    const sn_json *doc;
    sn_digest recipe;

    if (at.url) {
        SN_TRY(sn_http_send(q->remotes->net, q->arena, &request, err));
        if (sn_json_parse(&doc, q->arena, at.name, request.reply.data, request.reply.size, NULL))
            return sn_fail(err, SN_ERR_DENIED,
                           "%s: the reply is not a record; it may be a page for logging in",
                           at.name);
    } else {
        SN_TRY(sn_json_load(&doc, q->arena, at.path, err));
    }
    SN_TRY(sn_format_check(doc, FORMAT, err));
    SN_TRY(sn_digest_read(&recipe, doc, doc->root, "recipe", err));
    if (!sn_digest_equal(&recipe, &record->recipe))
        return sn_fail(err, SN_ERR_CORRUPT, "%s is the record of another recipe", at.name);
    return sn_object_read(&record->object, doc, doc->root, err);
}

sn_status sn_remotes_find(sn_record *out, sn_arena *arena, const sn_remotes *remotes,
                          const sn_digest *recipe, sn_error *err)
{
    question q = {remotes, arena, sn_remote_record_name(arena, recipe), ask_record, .record = out};

    *out = (sn_record){*recipe};
    SN_TRY(ask_all(&q, err));
    out->origin = q.answered_by;
    return SN_OK;
}

static sn_status ask_object(question *q, sn_address at, sn_error *err)
{
    sn_download download = {at, q->object->sha256, q->object->size};
    sn_arena arena = {0};
    sn_object got;
    sn_status st =
        sn_download_run(&got, &download, &arena, q->remotes->store, q->remotes->net, err);

    sn_arena_free(&arena);
    return st;
}

static sn_status fetch_file(const sn_remotes *remotes, const sn_object *object, sn_arena *arena,
                            sn_error *err)
{
    if (!*object->sha256.hex || !sn_store_check(remotes->store, &object->sha256, NULL))
        return SN_OK;
    return ask_all(&(question){remotes, arena, sn_remote_object_name(arena, &object->sha256),
                               ask_object, .object = object},
                   err);
}

typedef struct folder {
    const sn_remotes *remotes;
    sn_tree tree;
} folder;

static sn_status fetch_member(void *user, size_t index, sn_arena *scratch, sn_error *err)
{
    const folder *f = user;

    return fetch_file(f->remotes, &f->tree.members[index].object, scratch, err);
}

sn_status sn_remotes_fetch(const sn_remotes *remotes, const sn_object *object, sn_error *err)
{
    sn_arena arena = {0};
    folder f = {remotes};
    sn_status st = fetch_file(remotes, object, &arena, err);

    if (!st && object->folder &&
        !(st = sn_tree_read(&f.tree, &arena, remotes->store, &object->sha256, err)))
        st = sn_crew_run(f.tree.count, MEMBERS_AT_ONCE, fetch_member, &f, err);
    sn_arena_free(&arena);
    return st;
}
