/* Reading from the Hugging Face Hub, and from the cache that its own client keeps. */
#pragma once

#include "cache/scheme.h"
#include "runtime/base/json.h"

/* hf://[datasets/]ORG/NAME[@REVISION][/PATH] */
typedef struct sn_hub_place {
    const char *url;
    const char *type; /* "model" or "dataset" */
    const char *repo; /* ORG/NAME */
    const char *revision, *path;
} sn_hub_place;

sn_status sn_hub_parse(sn_hub_place *out, sn_arena *arena, const char *url, sn_error *err);

extern const sn_service sn_hub_service;

/* The Hub's endpoint followed by `path`. */
const char *sn_hub_url(sn_arena *arena, const char *path);
/* The repo's web address, and the address of one of its API calls at the place's revision. */
const char *sn_hub_repo_url(sn_arena *arena, const sn_hub_place *place);
sn_address sn_hub_api(sn_arena *arena, const sn_hub_place *place, const char *call);

/* Where the file at an hf:// URL is downloaded from. */
sn_status sn_hub_locate(sn_address *out, sn_arena *arena, const char *url, sn_error *err);

/* Sends a request whose reply is JSON. */
sn_status sn_hub_call(const sn_json **out, sn_arena *arena, sn_net *net, sn_request *request,
                      sn_error *err);
/* Replaces the place's revision by the commit that it names now. */
sn_status sn_hub_pin(sn_hub_place *place, sn_arena *arena, sn_net *net, sn_error *err);
/* Whether the URL names a commit, so that its file can never change. */
bool sn_hub_is_pinned(sn_arena *arena, const char *url);

/*
 * A large file has a SHA-256, and a small one a git object id. It asks the Hub's cache alone when
 * the URL names a commit that it holds, or when offline.
 */
sn_status sn_hub_describe(sn_description *out, sn_arena *arena, sn_net *net, const char *url,
                          sn_error *err);
sn_status sn_hub_check(const sn_description *file, const char *path, sn_error *err);

typedef struct sn_hub_file {
    const char *path; /* inside the folder that was listed */
    int64_t size;
} sn_hub_file;

typedef struct sn_hub_snapshot {
    const char *url; /* of the folder, with its commit */
    sn_hub_file *files;
    size_t count;
} sn_hub_snapshot;

/* The files directly in a repo or in one of its folders. Offline, those in the Hub's cache. */
sn_status sn_hub_list(sn_hub_snapshot *out, sn_arena *arena, sn_net *net, const char *url,
                      sn_error *err);
