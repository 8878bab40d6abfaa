/* Folders, by path or as file://. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cache/scheme.h"
#include "cache/store.h"
#include "cache/url.h"
#include "runtime/base/path.h"
#include "runtime/base/temporary.h"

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
    sn_temporary draft;
    sn_status st;

    (void)arena;
    SN_TRY(sn_path_make_parents(to.path, err));
    SN_TRY(sn_temporary_open(&draft, to.path, err));
    st = sn_file_pour(draft.fd, upload->path, to.path, true, err);
    /* A link never replaces a file. Where the file system has none, the last publisher wins. */
    if (!st &&
        (!upload->exclusive || (link(draft.path, to.path) && !(upload->lost = errno == EEXIST))))
        st = sn_rename(draft.path, to.path, err);
    sn_temporary_drop(&draft);
    sn_net_count(net, upload->object.size, 0);
    return st;
}

const sn_scheme sn_scheme_file = {locate, .put = put};
