/* The kinds of place that files come from and go to. */
#pragma once

#include "cache/digest.h"
#include "cache/http.h"
#include "cache/schemes/table.h"

/* One file on its way to a remote. */
typedef struct sn_upload {
    const char *name; /* inside the remote */
    const char *path;
    sn_object object;
    bool exclusive; /* one that is there already stays */
    bool lost;      /* set if so */
} sn_upload;

/* What a place knows of a file, short of its bytes. */
typedef struct sn_description {
    const char *url;    /* of this very version */
    int64_t size;       /* -1 if it is not known */
    sn_digest sha256;   /* none if it is not known */
    const char *id;     /* a hash of the scheme's own kind, for `check`; or NULL */
    const char *cached; /* a copy on this machine, not yet checked; or NULL */
} sn_description;

typedef struct sn_scheme {
    sn_status (*locate)(sn_address *out, sn_arena *arena, const char *url, sn_error *err);
    /* Makes the remote at `url` if it has to be made. May be NULL. */
    sn_status (*create)(sn_arena *arena, sn_net *net, const char *url, sn_error *err);
    /* One of these two: a file to its address, or many at once to a remote. */
    sn_status (*put)(sn_upload *upload, sn_arena *arena, sn_net *net, sn_address to, sn_error *err);
    sn_status (*put_all)(sn_upload *uploads, size_t count, sn_arena *arena, sn_net *net,
                         const char *url, sn_error *err);

    /* Whether the URL's file can never change. May be NULL. */
    bool (*is_fixed)(sn_arena *arena, const char *url);
    /* Both or neither. The second is SN_ERR_CORRUPT if the bytes at `path` are not the file's. */
    sn_status (*describe)(sn_description *out, sn_arena *arena, sn_net *net, const char *url,
                          sn_error *err);
    sn_status (*check)(const sn_description *file, const char *path, sn_error *err);
} sn_scheme;

#define SN_SCHEME_DECLARE(name, scheme, literal) extern const sn_scheme sn_scheme_##name;
SN_SCHEMES(SN_SCHEME_DECLARE)

/* A text with no scheme is a path. One that is none of ours gives NULL, or an error. */
const sn_scheme *sn_scheme_of(const char *url);
sn_status sn_scheme_find(const sn_scheme **out, sn_arena *arena, const char *url, sn_error *err);
sn_status sn_locate(sn_address *out, sn_arena *arena, const char *url, sn_error *err);
/* `name` inside the folder at `url`. */
const char *sn_scheme_join(sn_arena *arena, const char *url, const char *name);

/* The size of what is there, or -1 if it does not say. SN_ERR_NOT_FOUND if nothing is. */
sn_status sn_address_size(int64_t *out, sn_arena *arena, sn_net *net, sn_address at, sn_error *err);

/* PUTs the whole file in one request. `request` has its address, and keeps the reply. */
sn_status sn_http_put(sn_request *request, sn_upload *upload, sn_arena *arena, sn_net *net,
                      sn_error *err);

/* Gives the address of part `index` of a file that is sent in parts. */
typedef sn_address sn_part_address(void *user, sn_arena *arena, size_t index);
/* PUTs each `part` bytes of the file, side by side. `tags` gets the ETag of each. */
sn_status sn_http_put_parts(sn_words *tags, const sn_upload *upload, int64_t part,
                            sn_part_address *address, void *user, sn_arena *arena, sn_net *net,
                            sn_error *err);
