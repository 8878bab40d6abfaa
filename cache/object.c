#include "cache/object.h"

void sn_object_write(cJSON *node, const sn_object *object)
{
    cJSON_AddNumberToObject(node, "size", (double)object->size);
    cJSON_AddStringToObject(node, "sha256", object->sha256.hex);
    if (object->folder)
        cJSON_AddTrueToObject(node, "folder");
    if (object->executable)
        cJSON_AddTrueToObject(node, "executable");
}

sn_status sn_digest_read(sn_digest *out, const sn_json *doc, const cJSON *node, const char *key,
                         sn_error *err)
{
    const char *text;

    SN_TRY(sn_json_string(&text, doc, node, key, err));
    if (!sn_digest_parse(out, text))
        return sn_json_fail(err, doc, sn_json_get(node, key), "must be 64 hex digits");
    return SN_OK;
}

sn_status sn_object_read(sn_object *out, const sn_json *doc, const cJSON *node, sn_error *err)
{
    *out = (sn_object){.folder = cJSON_IsTrue(sn_json_get(node, "folder")),
                       .executable = cJSON_IsTrue(sn_json_get(node, "executable"))};
    SN_TRY(sn_digest_read(&out->sha256, doc, node, "sha256", err));
    SN_TRY(sn_json_int(&out->size, doc, node, "size", err));
    return out->size < 0 ? sn_json_fail(err, doc, node, "has a negative size") : SN_OK;
}

bool sn_object_equal(const sn_object *a, const sn_object *b)
{
    return sn_digest_equal(&a->sha256, &b->sha256) && a->folder == b->folder &&
           a->executable == b->executable;
}

sn_status sn_format_check(const sn_json *doc, int known, sn_error *err)
{
    int64_t format;

    SN_TRY(sn_json_int(&format, doc, doc->root, "format", err));
    if (format > known)
        return sn_fail(err, SN_ERR_UNSUPPORTED,
                       "%s has format %lld, and this sn-build reads up to %d; upgrade sn-build",
                       doc->name, (long long)format, known);
    return SN_OK;
}
