#include "cache/url.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cache/schemes/table.h"

/* Offsets into scheme://user@host:port/path?query. */
typedef struct parts {
    int user, host, path, query;
} parts;

bool sn_url_is_remote(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) ||
           (length && text[length] && strchr("+-.", text[length])))
        length++;
    return length && !strncmp(text + length, "://", 3);
}

bool sn_url_has_scheme(const char *url, const char *scheme)
{
    size_t length = strlen(scheme);

    return !strncasecmp(url, scheme, length) && !strncmp(url + length, "://", 3);
}

/* A scheme that is none of ours may have secrets in its query. */
static bool is_literal(const char *url)
{
#define OR_ROW(name, scheme, literal) || ((literal) && sn_url_has_scheme(url, scheme))
    return !sn_url_is_remote(url) SN_SCHEMES(OR_ROW);
}

static parts split(const char *url)
{
    parts at = {.query = (int)strcspn(url, is_literal(url) ? "" : "?#")};
    const char *port;

    if (!sn_url_is_remote(url))
        return at;
    at.host = at.user = (int)strcspn(url, ":") + 3;
    at.path = at.user + (int)strcspn(url + at.user, "/?#");
    for (int i = at.user; i < at.path; i++)
        if (url[i] == '@')
            at.host = i + 1;
    /* In user:pass/word@host, what seems a port is no number. libcurl refuses it, and it is hidden.
     */
    port = memchr(url + at.host, ':', (size_t)(at.path - at.host));
    if (port && url[at.host] != '[' && port + 1 + strspn(port + 1, "0123456789") < url + at.path &&
        strchr(port, '@')) {
        at.host = (int)(strchr(port, '@') - url) + 1;
        at.path = at.host + (int)strcspn(url + at.host, "/?#");
        at.query = at.host + (int)strcspn(url + at.host, is_literal(url) ? "" : "?#");
    }
    return at;
}

const char *sn_url_redact(sn_arena *arena, const char *url)
{
    parts at = split(url);

    return sn_arena_printf(arena, "%.*s%.*s", at.user, url, at.query - at.host, url + at.host);
}

const char *sn_url_origin(sn_arena *arena, const char *url)
{
    parts at = split(url);
    char *origin =
        sn_arena_printf(arena, "%.*s%.*s", at.user, url, at.path - at.host, url + at.host);

    for (char *c = origin; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return origin;
}

bool sn_url_is_private(const char *url)
{
    parts at = split(url);
    struct in_addr address;
    char host[32];

    if (!sn_url_has_scheme(url, "http"))
        return sn_url_has_scheme(url, "https");
    if (!strncmp(url + at.host, "[::1]", 5))
        return true;
    snprintf(host, sizeof host, "%.*s", (int)strcspn(url + at.host, ":/?#"), url + at.host);
    return !strcasecmp(host, "localhost") ||
           (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

const char *sn_url_escape(sn_arena *arena, const char *text, const char *keep)
{
    char *escaped = SN_NEW(arena, char, 3 * strlen(text) + 1), *to = escaped;

    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if ((*c < 0x80 && isalnum(*c)) || strchr("-._~", *c) || strchr(keep, *c))
            *to++ = (char)*c;
        else
            to += sprintf(to, "%%%02X", *c);
    return escaped;
}

const char *sn_url_unescape(sn_arena *arena, const char *text)
{
    char *plain = SN_NEW(arena, char, strlen(text) + 1);

    for (char *to = plain; *text; text++, to++) {
        *to = *text;
        if (*text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            *to = (char)strtol((char[]){text[1], text[2], 0}, NULL, 16);
            text += 2;
        }
    }
    return plain;
}

static const char *append(sn_arena *arena, const char *url, int end, const char *name)
{
    parts at = split(url);

    while (end > at.path && url[end - 1] == '/')
        end--;
    return sn_arena_printf(arena, "%.*s/%s%s", end, url,
                           is_literal(url) ? name : sn_url_escape(arena, name, "/"),
                           url + at.query);
}

const char *sn_url_join(sn_arena *arena, const char *url, const char *name)
{
    return append(arena, url, split(url).query, name);
}

const char *sn_url_sibling(sn_arena *arena, const char *url, const char *name)
{
    parts at = split(url);

    while (at.query > at.path && url[at.query - 1] != '/')
        at.query--;
    return append(arena, url, at.query, name);
}
