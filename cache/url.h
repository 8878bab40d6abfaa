/* URLs as text. */
#pragma once

#include <stdbool.h>

#include "runtime/base/arena.h"

/* Whether the text starts with a scheme and "://", and so is not a path. */
bool sn_url_is_remote(const char *text);
bool sn_url_has_scheme(const char *url, const char *scheme);

/* The URL without its user, password, query and fragment: the only form to show or to store. */
const char *sn_url_redact(sn_arena *arena, const char *url);
/* Scheme, host and port, in lower case. */
const char *sn_url_origin(sn_arena *arena, const char *url);
/* Whether nobody on the way can read or change the traffic: https, or http to this machine. */
bool sn_url_is_private(const char *url);

/* Percent-encodes every byte but letters, digits, "-._~" and those in `keep`. */
const char *sn_url_escape(sn_arena *arena, const char *text, const char *keep);
const char *sn_url_unescape(sn_arena *arena, const char *text);

/* `name` inside the folder at `url`, and beside the file at `url`. Both keep the query. */
const char *sn_url_join(sn_arena *arena, const char *url, const char *name);
const char *sn_url_sibling(sn_arena *arena, const char *url, const char *name);
