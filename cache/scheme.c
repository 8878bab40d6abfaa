#include "cache/scheme.h"

#include <sys/stat.h>

#include "cache/url.h"
#include "runtime/base/path.h"

#define ROW(name, scheme, literal) {scheme, &sn_scheme_##name},
static const struct {
    const char *name;
    const sn_scheme *scheme;
} schemes[] = {SN_SCHEMES(ROW)};

const sn_scheme *sn_scheme_of(const char *url)
{
    for (size_t i = 0; i < SN_COUNT(schemes); i++)
        if (sn_url_has_scheme(url, schemes[i].name))
            return schemes[i].scheme;
    return sn_url_is_remote(url) ? NULL : &sn_scheme_file;
}

sn_status sn_scheme_find(const sn_scheme **out, sn_arena *arena, const char *url, sn_error *err)
{
    if ((*out = sn_scheme_of(url)))
        return SN_OK;
    sn_error_set(err, SN_ERR_INVALID, "%s is not a path, and its scheme is none of",
                 sn_url_redact(arena, url));
    for (size_t i = 0; i < SN_COUNT(schemes); i++)
        sn_error_append(err, "%s %s://", i ? "," : "", schemes[i].name);
    return SN_ERR_INVALID;
}

sn_status sn_locate(sn_address *out, sn_arena *arena, const char *url, sn_error *err)
{
    const sn_scheme *scheme;

    SN_TRY(sn_scheme_find(&scheme, arena, url, err));
    return scheme->locate(out, arena, url, err);
}

const char *sn_scheme_join(sn_arena *arena, const char *url, const char *name)
{
    return sn_url_is_remote(url) ? sn_url_join(arena, url, name) : sn_path_join(arena, url, name);
}

sn_status sn_address_size(int64_t *out, sn_arena *arena, sn_net *net, sn_address at, sn_error *err)
{
    sn_request request = {"HEAD", at, .pinned = true};
    struct stat info;

    if (at.url) {
        SN_TRY(sn_http_send(net, arena, &request, err));
        *out = sn_http_number(&request, "Content-Length");
        return SN_OK;
    }
    if (stat(at.path, &info))
        return sn_fail_errno(err, "cannot read %s", at.path);
    *out = info.st_size;
    return SN_OK;
}
