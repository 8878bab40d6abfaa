#include "runtime/engine/catalogue.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>

#include "runtime/base/dtype.h"
#include "runtime/base/map.h"
#include "runtime/base/path.h"
#include "runtime/base/target.h"

/* As a stem writes it: "128", "fp16", "1-512", "768x1344". */
static void add_value(sn_buf *out, const cJSON *value)
{
    if (cJSON_IsString(value))
        sn_buf_printf(out, "%s", value->valuestring);
    else if (cJSON_IsNumber(value))
        sn_buf_printf(out, "%.15g", value->valuedouble);
    for (const cJSON *part = value->child; part; part = part->next) {
        add_value(out, part);
        if (part->next)
            sn_buf_printf(out, cJSON_IsArray(value) ? "x" : "-");
    }
}

static sn_status match(bool *out, const cJSON *axes, const char *filter, sn_error *err)
{
    size_t length = strcspn(filter, "=");
    const char *value = filter + length + (filter[length] == '=');
    const cJSON *axis;
    sn_buf text = {0};
    sn_status st;

    cJSON_ArrayForEach (axis, axes)
        if (!strncmp(axis->string, filter, length) && !axis->string[length])
            add_value(&text, axis);
    st = text.failed ? sn_fail_memory(err) : SN_OK;
    *out = text.size && !strcasecmp(sn_buf_text(&text),
                                    strncmp(filter, "dtype=", 6) ? value : sn_dtype_tag(value));
    sn_buf_free(&text);
    return st;
}

static void append_stems(sn_error *err, const sn_index *index)
{
    enum { MOST = 12 };

    for (size_t i = 0; i < index->count && i < MOST; i++)
        sn_error_append(err, "\n  %s", index->entries[i].stem);
    if (index->count > MOST)
        sn_error_append(err, "\n  and %zu more", index->count - MOST);
}

static sn_status apply_filter(sn_index *index, const char *filter, sn_error *err)
{
    size_t kept = 0;

    for (size_t i = 0; i < index->count; i++) {
        bool same;

        SN_TRY(match(&same, index->entries[i].axes, filter, err));
        if (same)
            index->entries[kept++] = index->entries[i];
    }
    if (!kept) {
        sn_error_set(err, SN_ERR_NOT_FOUND, "no artifact has %s; there are:", filter);
        append_stems(err, index);
        return SN_ERR_NOT_FOUND;
    }
    index->count = kept;
    return SN_OK;
}

/* Another tool's artifact is taken to hold a smaller batch or length, as a bucket does. */
static void read_foreign(sn_offer *offer)
{
    const cJSON *axis;

    offer->target = cJSON_GetStringValue(sn_json_get(offer->entry->axes, "arch"));
    cJSON_ArrayForEach (axis, offer->entry->axes) {
        const cJSON *min = cJSON_IsObject(axis) ? sn_json_get(axis, "min") : axis;
        const cJSON *max = cJSON_IsObject(axis) ? sn_json_get(axis, "max") : axis;

        if (min && max && cJSON_IsNumber(min) && min->valuedouble == min->valueint &&
            offer->extents.count < SN_MAX_AXES)
            offer->extents.items[offer->extents.count++] =
                (sn_axis){axis->string, min->valueint, max->valueint,
                          !strcmp(axis->string, "batch") || !strcmp(axis->string, "seq")};
    }
}

static sn_status read_package(sn_offer *offer, sn_error *err)
{
    const sn_package *package = offer->package;
    const sn_index_entry *entry = offer->entry;

    if ((int64_t)package->container->file->size != entry->file.size ||
        strcmp(package->identity.key, entry->key) != 0)
        return sn_fail(
            err, SN_ERR_CORRUPT,
            "%s is not the file that the index lists; run `sn-build verify` to repair it",
            offer->path);
    offer->target = package->identity.target;
    return sn_axes_read(&offer->extents, package->doc, sn_json_get(package->doc->root, "extents"),
                        err);
}

/* Another tool's file is let go at once, as a model may have more than a process can map. */
static bool is_foreign(const char *path)
{
    const char *extension = strrchr(path, '.');
    const sn_package *package;
    sn_arena scratch = {0};
    sn_status st;

    if (extension && !strcmp(extension, ".snp"))
        return false;
    st = sn_package_open(&package, &scratch, path, NULL);
    sn_arena_free(&scratch);
    return st && st != SN_ERR_MEMORY && st != SN_ERR_NOT_FOUND;
}

static sn_status add_offer(sn_catalogue *catalogue, sn_arena *arena, const sn_index_entry *entry,
                           sn_error *err)
{
    sn_offer *offer = &catalogue->offers[catalogue->count++];

    *offer = (sn_offer){entry, sn_path_join(arena, catalogue->folder, entry->file.path)};
    if (!offer->path)
        return sn_fail_memory(err);
    if (is_foreign(offer->path)) {
        read_foreign(offer);
        return SN_OK;
    }
    SN_TRY(sn_package_open(&offer->package, arena, offer->path, err));
    return read_package(offer, err);
}

/* An index of one package. */
static sn_status index_file(sn_index *out, sn_arena *arena, const char *path, sn_error *err)
{
    const sn_package *package;

    SN_TRY(sn_package_open(&package, arena, path, err));
    SN_TRY(SN_ALLOCATE(out->entries, arena, 1, err));
    *out->entries = (sn_index_entry){
        package->identity.stem,
        "",
        package->identity.axes,
        package->identity.key,
        {sn_path_name(package->container->file->path), (int64_t)package->container->file->size}};
    out->count = 1;
    return SN_OK;
}

sn_status sn_catalogue_open(sn_catalogue *out, sn_arena *arena, sn_arena *lock, const char *path,
                            const char *model, const char *const *filters, size_t filter_count,
                            sn_error *err)
{
    int fd = sn_file_open(lock, path, O_RDONLY | O_DIRECTORY);
    bool lone = fd < 0 && errno == ENOTDIR, starved = fd < 0 && errno == ENOMEM;
    sn_index index;

    *out = (sn_catalogue){lone ? sn_path_folder(arena, path) : sn_arena_strdup(arena, path)};
    if (!out->folder || starved)
        return sn_fail_memory(err);
    if (lone) {
        SN_TRY(index_file(&index, arena, path, err));
    } else {
        flock(fd, LOCK_SH);
        SN_TRY(sn_index_load(&index, arena, path, err));
        SN_TRY(sn_index_keep_model(&index, arena, model, err));
    }
    for (size_t i = 0; i < filter_count; i++)
        SN_TRY(apply_filter(&index, filters[i], err));
    SN_TRY(SN_ALLOCATE(out->offers, arena, index.count, err));
    for (size_t i = 0; i < index.count; i++)
        SN_TRY(add_offer(out, arena, &index.entries[i], err));
    return SN_OK;
}

static int fit_of(const sn_offer *offer, const sn_card *card)
{
    sn_target target;

    if (!card || !offer->target)
        return 1;
    if (offer->package && offer->package->identity.driver > card->driver)
        return 0;
    return sn_target_parse(&target, offer->target) ? sn_target_fit(target, card->capability) : 0;
}

static sn_status refuse_card(const sn_catalogue *catalogue, const sn_card *card, sn_error *err)
{
    sn_card newest = *card;

    newest.driver = INT32_MAX;
    for (const sn_offer *offer = catalogue->offers; offer < catalogue->offers + catalogue->count;
         offer++)
        if (fit_of(offer, &newest))
            return sn_fail(err, SN_ERR_UNSUPPORTED,
                           "%s needs a driver for CUDA %d.%d, and this one is for %d.%d; upgrade "
                           "it, or build with an older NVRTC",
                           offer->entry->stem, offer->package->identity.driver / 1000,
                           offer->package->identity.driver % 1000 / 10, card->driver / 1000,
                           card->driver % 1000 / 10);
    sn_error_set(err, SN_ERR_UNSUPPORTED, "card %d, %s, is sm_%d, and the model was built only for",
                 card->ordinal, card->name, card->capability);
    for (size_t i = 0, first; i < catalogue->count; i++) {
        for (first = 0; strcmp(catalogue->offers[first].target, catalogue->offers[i].target) != 0;
             first++)
            ;
        if (first == i)
            sn_error_append(err, "%s %s", i ? "," : "", catalogue->offers[i].target);
    }
    sn_error_append(err, "; add its target to \"arch\"");
    return SN_ERR_UNSUPPORTED;
}

/* Whether an axis of the matrix only names a package, and says nothing of what it holds. */
static bool is_label(const sn_offer *offer, const char *axis)
{
    return strcmp(axis, "arch") != 0 &&
           sn_axes_find(&offer->extents,
                        strcmp(axis, "dims") != 0 || !offer->package ? axis : "height") < 0;
}

static bool same_labels(const sn_offer *a, const sn_offer *b)
{
    const cJSON *axis;

    cJSON_ArrayForEach (axis, a->entry->axes)
        if (is_label(a, axis->string) &&
            !cJSON_Compare(axis, sn_json_get(b->entry->axes, axis->string), true))
            return false;
    return true;
}

/* Where `by_shape` keeps the offer with these extents. NULL if memory ran out. */
static void **find_rival(sn_map *by_shape, sn_arena *arena, const sn_axes *extents)
{
    const char *key = "";

    for (const sn_axis *axis = extents->items; key && axis < extents->items + extents->count;
         axis++)
        key = sn_arena_printf(arena, "%s%" PRId64 "-%" PRId64 " ", key, axis->min, axis->max);
    return key ? sn_map_slot(by_shape, arena, key) : NULL;
}

static bool same_model(const sn_offer *a, const sn_offer *b)
{
    bool same = a->entry->splat == b->entry->splat &&
                a->entry->weight_count == b->entry->weight_count &&
                a->extents.count == b->extents.count && !a->package == !b->package;

    for (size_t i = 0; same && i < a->entry->weight_count; i++)
        same = !strcmp(a->entry->weights[i].sha256, b->entry->weights[i].sha256);
    for (size_t i = 0; same && i < a->extents.count; i++)
        same = !strcmp(a->extents.items[i].name, b->extents.items[i].name);
    if (!same || !a->package)
        return same;
    return !strcmp(a->package->identity.version, b->package->identity.version) &&
           (a->package->identity.config == b->package->identity.config ||
            cJSON_Compare(a->package->identity.config, b->package->identity.config, true));
}

sn_status sn_catalogue_narrow(sn_catalogue *catalogue, sn_arena *arena, const sn_card *card,
                              sn_error *err)
{
    sn_offer *offers = catalogue->offers;
    sn_map by_shape = {0};
    size_t kept = 0;

    for (size_t i = 0; i < catalogue->count; i++) {
        void **rival;

        if (!fit_of(&offers[i], card) || (kept && !same_labels(offers, &offers[i])))
            continue;
        if (kept && !same_model(offers, &offers[i]))
            return sn_fail(err, SN_ERR_INVALID,
                           "%s and %s differ in version, config or weights; build the whole model "
                           "again, or filter one out",
                           offers->entry->stem, offers[i].entry->stem);
        if (!(rival = find_rival(&by_shape, arena, &offers[i].extents)))
            return sn_fail_memory(err);
        if (*rival && fit_of(&offers[i], card) <= fit_of(*rival, card))
            continue;
        *rival = *rival ? *rival : &offers[kept++];
        *(sn_offer *)*rival = offers[i];
    }
    if (!kept && card)
        return refuse_card(catalogue, card, err);
    catalogue->count = kept;
    return SN_OK;
}

/* A list is allowed if each of its items is. */
static bool is_allowed(const cJSON *value, const cJSON *allowed)
{
    const cJSON *item;

    cJSON_ArrayForEach (item, allowed)
        if (cJSON_Compare(item, value, true))
            return true;
    if (!cJSON_IsArray(value))
        return false;
    cJSON_ArrayForEach (item, value)
        if (!is_allowed(item, allowed))
            return false;
    return true;
}

sn_status sn_package_check_config(const sn_package *package, const cJSON *config, sn_error *err)
{
    const cJSON *term, *path;
    sn_arena arena = {0};

    cJSON_ArrayForEach (term, package->identity.config) {
        const cJSON *allowed = sn_json_get(term, "allowed"), *value = NULL;
        const char *given, *built;

        cJSON_ArrayForEach (path, sn_json_get(term, "from"))
            value = value || !cJSON_IsString(path) ? value : sn_json_at(config, path->valuestring);
        if (!value || !allowed || is_allowed(value, allowed))
            continue;
        given = sn_json_print(&arena, value, false);
        built = allowed->child ? sn_json_print(&arena, allowed->child, false) : "none";
        sn_error_set(err, SN_ERR_INVALID, "the config has %s %.200s, but %s was built for %.200s",
                     term->string, given ? given : "", package->identity.stem,
                     built ? built : "another");
        sn_arena_free(&arena);
        return SN_ERR_INVALID;
    }
    return SN_OK;
}
