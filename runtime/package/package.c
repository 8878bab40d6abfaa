#include "runtime/package/package.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

typedef struct checksum {
    char key[48], hex[17];
} checksum;

static checksum checksum_of(const char *part, sn_span bytes)
{
    checksum sum;

    snprintf(sum.key, sizeof sum.key, "xxh3.%s", part);
    snprintf(sum.hex, sizeof sum.hex, "%016" PRIx64, (uint64_t)XXH3_64bits(bytes.data, bytes.size));
    return sum;
}

typedef struct writer {
    sn_arena arena;
    cJSON *metadata;
    sn_tensor *parts;
    size_t count;
} writer;

static sn_status add_part(writer *w, const char *name, sn_span bytes, sn_error *err)
{
    sn_tensor *part = name ? SN_PUSH(&w->arena, w->parts, w->count) : NULL;
    checksum sum;

    if (!part)
        return sn_fail_memory(err);
    *part = (sn_tensor){name, SN_U8, 1, {(int64_t)bytes.size}, (void *)bytes.data};
    sum = checksum_of(name, bytes);
    return cJSON_AddStringToObject(w->metadata, sum.key, sum.hex) ? SN_OK : sn_fail_memory(err);
}

static sn_status add_json(writer *w, const char *name, const cJSON *tree, sn_error *err)
{
    const char *text = sn_json_print(&w->arena, tree, false);

    if (!text)
        return sn_fail_memory(err);
    return add_part(w, name, (sn_span){text, strlen(text)}, err);
}

static sn_status add_identity(writer *w, const sn_package_contents *contents, sn_error *err)
{
    const sn_identity *id = &contents->identity;
    const cJSON *extents = sn_json_get(contents->plan, "axes");
    const cJSON *libraries = sn_json_get(contents->plan, "libraries");
    cJSON *tree = cJSON_CreateObject();

    SN_TRY(sn_json_own(&w->arena, tree, err));
    if (!cJSON_AddStringToObject(tree, "stem", id->stem) ||
        !cJSON_AddItemToObject(tree, "axes", cJSON_Duplicate(id->axes, true)) ||
        !cJSON_AddItemToObject(tree, "extents",
                               extents ? cJSON_Duplicate(extents, true) : cJSON_CreateArray()) ||
        !cJSON_AddStringToObject(tree, "target", id->target) ||
        !cJSON_AddNumberToObject(tree, "driver", id->driver) ||
        !cJSON_AddStringToObject(tree, "version", id->version) ||
        !cJSON_AddStringToObject(tree, "key", id->key) ||
        (libraries &&
         !cJSON_AddItemToObject(tree, "libraries", cJSON_Duplicate(libraries, true))) ||
        (id->config && !cJSON_AddItemToObject(tree, "config", cJSON_Duplicate(id->config, true))))
        return sn_fail_memory(err);
    return add_json(w, "identity", tree, err);
}

static sn_status add_contents(writer *w, const sn_package_contents *contents, sn_error *err)
{
    const char *format = sn_arena_printf(&w->arena, "%d", SN_PACKAGE_FORMAT);

    SN_TRY(sn_json_own(&w->arena, w->metadata = cJSON_CreateObject(), err));
    if (!cJSON_AddStringToObject(w->metadata, "sn.format", format))
        return sn_fail_memory(err);
    SN_TRY(add_identity(w, contents, err));
    SN_TRY(add_json(w, "graph", contents->graph, err));
    SN_TRY(add_json(w, "plan", contents->plan, err));
    for (size_t i = 0; i < contents->cubin_count; i++)
        SN_TRY(add_part(w, sn_arena_printf(&w->arena, "cubin.%zu", i), contents->cubins[i], err));
    return SN_OK;
}

sn_status sn_package_write(const char *path, const sn_package_contents *contents, sn_error *err)
{
    writer w = {0};
    sn_status st = add_contents(&w, contents, err);

    if (!st)
        st = sn_safetensors_write(path, w.parts, w.count, w.metadata, err);
    sn_arena_free(&w.arena);
    return st;
}

static sn_status read_part(sn_span *out, const sn_package *package, const char *name, sn_error *err)
{
    const sn_safetensors *container = package->container;
    const sn_tensor *part = sn_map_get(&container->by_name, name);
    const char *stored;
    checksum sum;

    if (!part || part->dtype != SN_U8 || part->rank != 1)
        return sn_fail(err, SN_ERR_CORRUPT, "%s has no %s; run `sn-build verify` to repair it",
                       container->file->path, name);
    *out = (sn_span){part->data, (size_t)part->shape[0]};
    sum = checksum_of(name, *out);
    stored = cJSON_GetStringValue(sn_json_get(container->metadata, sum.key));
    if (!stored || strcmp(stored, sum.hex) != 0)
        return sn_fail(err, SN_ERR_CORRUPT,
                       "%s: the checksum of %s is %s, not %s; run `sn-build verify` to repair it",
                       container->file->path, name, sum.hex, stored ? stored : "recorded");
    return SN_OK;
}

sn_status sn_package_json(const sn_json **out, sn_arena *arena, const sn_package *package,
                          const char *part, sn_error *err)
{
    const char *name = sn_arena_printf(arena, "%s (%s)", package->container->file->path, part);
    sn_span bytes;

    if (!name)
        return sn_fail_memory(err);
    SN_TRY(read_part(&bytes, package, part, err));
    return sn_json_parse(out, arena, name, bytes.data, bytes.size, err);
}

sn_status sn_package_cubin(sn_span *out, const sn_package *package, size_t kernel, sn_error *err)
{
    char name[32];

    snprintf(name, sizeof name, "cubin.%zu", kernel);
    return read_part(out, package, name, err);
}

static sn_status check_format(const sn_safetensors *container, sn_error *err)
{
    const char *format = cJSON_GetStringValue(sn_json_get(container->metadata, "sn.format"));

    if (!format)
        return sn_fail(err, SN_ERR_INVALID, "%s is a safetensors file, but not a package",
                       container->file->path);
    if (strtol(format, NULL, 10) != SN_PACKAGE_FORMAT)
        return sn_fail(err, SN_ERR_UNSUPPORTED,
                       "%s has package format %s, and this release reads format %d; upgrade it",
                       container->file->path, format, SN_PACKAGE_FORMAT);
    return SN_OK;
}

static sn_status read_identity(sn_identity *id, const sn_json *doc, sn_error *err)
{
    int64_t driver;

    SN_TRY(sn_json_string(&id->stem, doc, doc->root, "stem", err));
    SN_TRY(sn_json_object(&id->axes, doc, doc->root, "axes", err));
    SN_TRY(sn_json_string(&id->target, doc, doc->root, "target", err));
    SN_TRY(sn_json_int(&driver, doc, doc->root, "driver", err));
    SN_TRY(sn_json_string(&id->version, doc, doc->root, "version", err));
    SN_TRY(sn_json_string(&id->key, doc, doc->root, "key", err));
    id->driver = driver > INT_MAX ? INT_MAX : (int)driver;
    id->config = sn_json_get(doc->root, "config");
    id->cublas = sn_json_get(doc->root, "libraries") != NULL;
    return SN_OK;
}

sn_status sn_package_open(const sn_package **out, sn_arena *arena, const char *path, sn_error *err)
{
    sn_package *package = SN_NEW(arena, sn_package, 1);

    if (!package)
        return sn_fail_memory(err);
    SN_TRY(sn_safetensors_open(&package->container, arena, path, err));
    sn_mapping_close(package->container->file);
    SN_TRY(check_format(package->container, err));
    SN_TRY(sn_package_json(&package->doc, arena, package, "identity", err));
    SN_TRY(read_identity(&package->identity, package->doc, err));
    *out = package;
    return SN_OK;
}
