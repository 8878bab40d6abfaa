#include "cache/request.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

const char *sn_http_header(const sn_request *request, const char *name)
{
    size_t length = strlen(name);

    for (size_t i = 0; i < request->reply_headers.count; i++) {
        const char *line = request->reply_headers.items[i];

        if (!strncasecmp(line, name, length) && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
    }
    return NULL;
}

int64_t sn_http_number(const sn_request *request, const char *name)
{
    const char *text = sn_http_header(request, name);

    return text && isdigit((unsigned char)*text) ? strtoll(text, NULL, 10) : -1;
}
