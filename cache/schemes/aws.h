/* AWS's settings and credentials, from its standard variables and files. No metadata address is
 * asked. */
#pragma once

#include "cache/http.h"

typedef struct sn_aws_keys {
    const char *id, *secret, *token; /* `id` is NULL when there are none; `token` may be */
} sn_aws_keys;

/* With a web identity this asks STS, unless what it gave last is still fresh. */
sn_status sn_aws_keys_find(sn_aws_keys *out, sn_arena *arena, sn_net *net, sn_error *err);

const char *sn_aws_region(sn_arena *arena);
/* The endpoint that the user set for the service whose own variable this is; else NULL. */
const char *sn_aws_endpoint(sn_arena *arena, const char *variable);

/* The text of a reply's first <tag>, or NULL. */
const char *sn_aws_field(sn_arena *arena, const sn_request *request, const char *tag);
/* Adds an error reply's code and message. */
void sn_aws_explain(sn_request *request, sn_error *err);
