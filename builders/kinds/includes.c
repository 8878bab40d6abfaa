#include "builders/kinds/includes.h"

#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/base/file.h"
#include "runtime/base/path.h"

typedef struct scan {
    sn_arena *arena;
    const char *project;
    sn_words folders, roots; /* that are searched; under which files may lie */
    sn_includes *found;
    sn_map seen;
    bool everything;
    sn_error *err;
} scan;

static sn_status visit(scan *s, const char *path, bool outside);

/* A macro could name any header, so all of them count. */
static sn_status visit_everything(scan *s)
{
    sn_status st = SN_OK;

    s->everything = true;
    for (size_t i = 0; !st && i < s->roots.count; i++) {
        FTS *walk =
            fts_open((char *[]){(char *)s->roots.items[i], NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
        sn_words headers = {0};

        for (FTSENT *entry; walk && (entry = fts_read(walk));) {
            const char *dot = strrchr(entry->fts_name, '.');

            if (entry->fts_info == FTS_D && entry->fts_level && !i)
                fts_set(walk, entry, FTS_SKIP);
            else if (entry->fts_info == FTS_F && dot &&
                     strstr(".h.hh.hpp.hxx.cuh.inc.inl.", sn_arena_printf(s->arena, "%s.", dot)))
                sn_words_add(&headers, s->arena, sn_arena_strdup(s->arena, entry->fts_path));
        }
        if (walk)
            fts_close(walk);
        sn_words_sort(&headers);
        for (size_t j = 0; !st && j < headers.count; j++)
            st = visit(s, headers.items[j], false);
    }
    return st;
}

static sn_status follow(scan *s, const char *from, bool outside, const char *name, bool quoted)
{
    struct stat info;

    for (size_t i = !quoted; i <= s->folders.count; i++) {
        const char *folder = i ? s->folders.items[i - 1] : sn_path_folder(s->arena, from);
        const char *path = sn_path_normalise(s->arena, sn_path_join(s->arena, folder, name));
        bool ours = false;

        if (stat(path, &info) || !S_ISREG(info.st_mode))
            continue;
        for (size_t j = 0; j < s->roots.count; j++)
            ours |= sn_path_is_under(path, s->roots.items[j]);
        if (ours || (i ? !sn_path_is_under(path, s->project) : outside))
            return visit(s, path, !ours);
        if (*name == '/' && sn_path_is_under(path, s->project))
            return sn_fail(s->err, SN_ERR_INVALID, "%s includes %s; list that in \"inputs\"", from,
                           name);
    }
    return SN_OK;
}

static sn_status read_lines(scan *s, const char *path, bool outside, char *text)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        bool quoted;

        if (*(line += strspn(line, " \t\xef\xbb\xbf")) != '#' ||
            strncmp(line += 1 + strspn(line + 1, " \t"), "include", 7) != 0)
            continue;
        line += 7 + strspn(line + 7, " \t");
        if ((quoted = *line == '"') || *line == '<')
            SN_TRY(
                follow(s, path, outside,
                       sn_arena_printf(s->arena, "%.*s", (int)strcspn(line + 1, "\">"), line + 1),
                       quoted));
        else if (!s->everything && !outside)
            SN_TRY(visit_everything(s));
    }
    return SN_OK;
}

static sn_status visit(scan *s, const char *path, bool outside)
{
    sn_buf text = {0};
    sn_status st;

    if (sn_map_get(&s->seen, path))
        return SN_OK;
    *sn_map_slot(&s->seen, s->arena, path) = s;
    sn_words_add(outside ? &s->found->outside : &s->found->project, s->arena,
                 outside ? path : sn_path_relative(s->arena, s->project, path));
    if (!(st = sn_file_read(&text, path, s->err)))
        st = read_lines(s, path, outside, text.data);
    sn_buf_free(&text);
    return st;
}

static const char *absolute(const scan *s, const char *path)
{
    return sn_path_normalise(s->arena, sn_path_join(s->arena, s->project, path));
}

static sn_status run_scan(scan *s, const char *source, sn_words folders, sn_words inputs)
{
    sn_words_add(&s->roots, s->arena, sn_path_folder(s->arena, source = absolute(s, source)));
    for (size_t i = 0; i < folders.count; i++) {
        const char *folder = absolute(s, folders.items[i]);

        sn_words_add(&s->folders, s->arena, folder);
        if (*folders.items[i] != '/' || sn_path_is_under(folder, s->project))
            sn_words_add(&s->roots, s->arena, folder);
    }
    for (size_t i = 0; i < inputs.count; i++)
        sn_words_add(&s->roots, s->arena, absolute(s, inputs.items[i]));
    return visit(s, source, false);
}

sn_status sn_includes_find(const sn_includes **out, const sn_task *task, sn_error *err)
{
    sn_build *build = task->build;
    const char *source = sn_template_get(task->arena, &task->scope, "source");
    sn_words folders =
        sn_template_list(task->arena, &task->scope, sn_task_get(task, "include_dirs"));
    sn_words inputs = sn_template_list(task->arena, &task->scope, sn_task_get(task, "inputs"));
    const char *key = sn_arena_printf(task->arena, "includes %s %zu", source, folders.count);
    sn_status st = SN_OK;

    for (size_t i = 0; i < folders.count + inputs.count; i++)
        key =
            sn_arena_printf(task->arena, "%s\n%s", key,
                            i < folders.count ? folders.items[i] : inputs.items[i - folders.count]);
    pthread_mutex_lock(&build->mutex);
    if (!(*out = sn_build_recall(build, key))) {
        scan s = {build->arena, build->manifest->folder,
                  .found = SN_NEW(build->arena, sn_includes, 1), .err = err};

        if (!(st = sn_task_blame(task, "source", run_scan(&s, source, folders, inputs), err)))
            sn_build_learn(build, key, *out = s.found);
    }
    pthread_mutex_unlock(&build->mutex);
    return st;
}
