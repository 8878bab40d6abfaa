#include "manifests/filter.h"

#include <fnmatch.h>
#include <string.h>

#include "manifests/shard.h"
#include "runtime/base/map.h"
#include "runtime/base/suggest.h"
#include "runtime/base/target.h"

/* One word of a filter. Words with the same subject are alternatives. */
typedef struct term {
    enum { MODEL, AXIS, STEM } kind;
    const char *subject; /* the axis, or a name that no axis can have */
    const char *text;
    bool native, used;
} term;

typedef struct sieve {
    sn_arena *arena;
    const sn_artifact *artifacts;
    size_t count;
    term *terms;
    size_t term_count;
    int capability;
    sn_map best; /* a model's name to its best target for the card */
} sieve;

static sn_status add_terms(sieve *s, term form, const char *list, sn_error *err)
{
    for (char *rest = sn_arena_strdup(s->arena, list), *word; (word = strsep(&rest, ","));) {
        sn_coordinate value = {.text = word + strspn(word, " ")};

        if (!*value.text && strcmp(list, ",") != 0)
            continue;
        if (form.kind == AXIS)
            SN_TRY(sn_coordinate_parse(&value, s->arena, form.subject, value.text, err));
        form.text = value.text;
        form.native = !strcmp(form.subject, "arch") && !strcmp(form.text, "native");
        *SN_PUSH(s->arena, s->terms, s->term_count) = form;
    }
    return SN_OK;
}

static sn_status read_terms(sieve *s, const sn_filter *filter, sn_error *err)
{
    for (size_t i = 0; i < filter->models.count; i++)
        SN_TRY(add_terms(s, (term){MODEL, "-model"}, filter->models.items[i], err));
    for (size_t i = 0; i < filter->archs.count; i++)
        SN_TRY(add_terms(s, (term){AXIS, "arch"}, filter->archs.items[i], err));
    for (size_t i = 0; i < filter->axes.count; i++) {
        char *values = sn_arena_strdup(s->arena, filter->axes.items[i]);
        const char *axis = strsep(&values, "=");

        SN_TRY(add_terms(s, (term){AXIS, axis}, values ? values : "", err));
    }
    for (size_t i = 0; i < filter->stems.count; i++)
        *SN_PUSH(s->arena, s->terms, s->term_count) = (term){STEM, "-stem", filter->stems.items[i]};
    return SN_OK;
}

static int fit_of(const char *arch, int capability)
{
    sn_target target;

    return arch && sn_target_parse(&target, arch) ? sn_target_fit(target, capability) : 0;
}

static void find_best(sieve *s)
{
    for (size_t i = 0; s->capability && i < s->count; i++) {
        const sn_coordinate *arch = sn_artifact_axis(&s->artifacts[i], "arch");
        void **best = sn_map_slot(&s->best, s->arena, s->artifacts[i].model->name);

        if (arch && fit_of(arch->text, s->capability) > fit_of(*best, s->capability))
            *best = (void *)arch->text;
    }
}

static bool matches(const sieve *s, const term *t, const sn_artifact *artifact)
{
    const sn_coordinate *value;
    const char *wanted;

    if (t->kind == MODEL)
        return !strcmp(artifact->model->name, t->text) ||
               sn_words_has(artifact->model->groups, t->text);
    if (t->kind == STEM)
        return !fnmatch(t->text, artifact->stem, 0) || !fnmatch(t->text, artifact->file, 0) ||
               !strcmp(artifact->model->name, t->text);
    value = sn_artifact_axis(artifact, t->subject);
    wanted = t->native ? sn_map_get(&s->best, artifact->model->name) : t->text;
    return value && wanted && !strcmp(value->text, wanted);
}

/* Whether the artifact meets every subject, but for `waived`. */
static bool passes(const sieve *s, const sn_artifact *artifact, const char *waived)
{
    for (const term *t = s->terms; t < s->terms + s->term_count; t++) {
        bool met = !strcmp(t->subject, waived) ||
                   (t->kind == AXIS && !sn_artifact_axis(artifact, t->subject));

        for (const term *other = s->terms; !met && other < s->terms + s->term_count; other++)
            met = !strcmp(other->subject, t->subject) && matches(s, other, artifact);
        if (!met)
            return false;
    }
    return true;
}

static void add_new(sn_words *words, sn_arena *arena, const char *word)
{
    enum { MOST = 200 };

    if (words->count < MOST && !sn_words_has(*words, word))
        sn_words_add(words, arena, word);
}

static sn_status refuse_term(const sieve *s, const term *t, sn_error *err)
{
    sn_words known = {0}, axes = {0};

    for (const sn_artifact *each = s->artifacts; each < s->artifacts + s->count; each++) {
        const sn_coordinate *value = sn_artifact_axis(each, t->subject);

        if (t->kind != AXIS || value)
            add_new(&known, s->arena,
                    value              ? value->text
                    : t->kind == MODEL ? each->model->name
                                       : each->stem);
        for (size_t i = 0; t->kind == MODEL && i < each->model->groups.count; i++)
            add_new(&known, s->arena, each->model->groups.items[i]);
        for (size_t i = 0; i < each->axis_count; i++)
            add_new(&axes, s->arena, each->axes[i]->axis);
    }
    if (t->kind == STEM)
        return sn_fail(err, SN_ERR_INVALID, "no stem matches \"%s\"; `sn-build list` shows them",
                       t->text);
    if (t->kind == MODEL)
        sn_error_set(err, SN_ERR_INVALID, "there is no model or group \"%s\"", t->text);
    else
        sn_error_set(err, SN_ERR_INVALID, "no artifact has %s=%s", t->subject, t->text);
    if (known.count || axes.count)
        sn_error_suggest(err, known.count ? t->text : t->subject,
                         known.count ? known.items : axes.items);
    return SN_ERR_INVALID;
}

/* A model that would be chosen but has no target for the card must not go missing unnoticed. */
static sn_status check_native(const sieve *s, sn_error *err)
{
    for (const sn_artifact *each = s->artifacts; each < s->artifacts + s->count; each++)
        if (sn_artifact_axis(each, "arch") && !sn_map_get(&s->best, each->model->name) &&
            passes(s, each, "arch"))
            return sn_fail(err, SN_ERR_INVALID,
                           "the model %s has no target that runs on this sm_%d card; add one to "
                           "its \"arch\"",
                           each->model->name, s->capability);
    return SN_OK;
}

static sn_status check_terms(const sieve *s, const char **unmatched, sn_error *err)
{
    for (const term *t = s->terms; t < s->terms + s->term_count; t++) {
        size_t i = 0;

        if (t->native) {
            SN_TRY(check_native(s, err));
            continue;
        }
        while (i < s->count && !matches(s, t, &s->artifacts[i]))
            i++;
        if (i < s->count)
            continue;
        if (unmatched && t->kind == STEM)
            *unmatched = t->text;
        return refuse_term(s, t, err);
    }
    return SN_OK;
}

/* A word may match somewhere, and still add nothing beside the others. */
static sn_status check_used(const sieve *s, size_t chosen, sn_error *err)
{
    for (const term *t = s->terms; t < s->terms + s->term_count; t++)
        if (!chosen || (!t->used && t->kind != AXIS))
            return sn_fail(err, SN_ERR_INVALID,
                           "no artifact matches \"%s\" and the other filters at once", t->text);
    return SN_OK;
}

static void choose(bool *chosen, const sn_artifact *artifacts, const sn_artifact *artifact)
{
    chosen[artifact - artifacts] = true;
    for (size_t i = 0; i < artifact->need_count; i++)
        if (!chosen[artifact->needs[i] - artifacts])
            choose(chosen, artifacts, artifact->needs[i]);
}

sn_status sn_filter_apply(sn_selection *out, sn_arena *arena, const sn_filter *filter,
                          const sn_artifact *artifacts, size_t count, sn_error *err)
{
    sieve s = {arena, artifacts, count, .capability = filter->capability};
    bool *chosen = SN_NEW(arena, bool, count);
    size_t passed = 0;

    SN_TRY(read_terms(&s, filter, err));
    find_best(&s);
    SN_TRY(check_terms(&s, filter->unmatched, err));
    for (size_t i = 0; i < count; i++) {
        passed += chosen[i] = passes(&s, &artifacts[i], "");
        for (term *t = s.terms; chosen[i] && t < s.terms + s.term_count; t++)
            t->used = t->used || matches(&s, t, &artifacts[i]);
    }
    SN_TRY(check_used(&s, passed, err));
    if (filter->shard_count)
        sn_shard_keep(chosen, arena, artifacts, count, filter->shard, filter->shard_count);
    for (size_t i = 0; i < count; i++)
        if (chosen[i])
            choose(chosen, artifacts, &artifacts[i]);
    *out = (sn_selection){SN_NEW(arena, const sn_artifact *, count)};
    for (size_t i = 0; i < count; i++)
        if (chosen[i])
            out->artifacts[out->count++] = &artifacts[i];
    out->whole = out->count == count;
    return SN_OK;
}
