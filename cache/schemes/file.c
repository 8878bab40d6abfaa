/* Folders, by path or as file://. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cache/scheme.h"
#include "cache/store.h"
#include "cache/url.h"
#include "runtime/base/path.h"

static sn_status locate(sn_address *out, sn_arena *arena, const char *url, sn_error *err)
{
    const char *path = url;

    if (sn_url_is_remote(url)) {
        path += strlen(strncasecmp(url, "file://localhost/", 17) ? "file://" : "file://localhost");
        if (*path != '/')
            return sn_fail(err, SN_ERR_INVALID,
                           "%s names a host; write file:///PATH, or only the path", url);
        path = sn_url_unescape(arena, path);
    }
    *out = (sn_address){path, .path = path};
    return SN_OK;
}

static sn_status put(sn_upload *upload, sn_arena *arena, sn_net *net, sn_address to, sn_error *err)
{
    unsigned long long nonce;
    const char *draft;
    sn_status st = SN_OK;

    if (getentropy(&nonce, sizeof nonce))
        return sn_fail_errno(err, "cannot name a file beside %s", to.path);
    draft = sn_arena_printf(arena, "%s.%016llx.tmp", to.path, nonce);
    SN_TRY(sn_path_make_parents(to.path, err));
    SN_TRY(sn_file_copy(upload->path, draft, 0666, true, err));
    /* A link never replaces a file. Where the file system has none, the last publisher wins. */
    if (!upload->exclusive || (link(draft, to.path) && !(upload->lost = errno == EEXIST)))
        st = sn_rename(draft, to.path, err);
    unlink(draft);
    sn_net_count(net, upload->object.size, 0);
    return st;
}

const sn_scheme sn_scheme_file = {"file", locate, .put = put};
